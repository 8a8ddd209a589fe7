#ifndef GRAPHLEASE_SRC_CORE_RUNTIME_POOLED_HANDLE_H_
#define GRAPHLEASE_SRC_CORE_RUNTIME_POOLED_HANDLE_H_

#include <atomic>
#include <memory>

#include "absl/status/statusor.h"
#include "src/core/cuda/context.h"
#include "src/core/runtime/holder.h"
#include "src/core/runtime/library_handle_kind.h"

namespace graphlease::internal {

// A handle of cuBLAS or a library like it. Destroying one synchronizes the
// device, which breaks other threads' captures, so it goes from user to user
// until Shutdown().
class PooledHandle : public Holder {
 public:
  struct GiveBack {
    void operator()(PooledHandle* handle) const { handle->lent_ = false; }
  };
  // Must end before the lease that it is used under.
  using Loan = std::unique_ptr<PooledHandle, GiveBack>;

  // `context` must be current.
  static absl::StatusOr<Loan> Borrow(const cuda::Context& context,
                                     const LibraryHandleKind& kind);

  PooledHandle(const cuda::Context& context, const LibraryHandleKind& kind);

  void* get() const { return handle_; }
  bool Is(const LibraryHandleKind& kind) const {
    return destroy_ == kind.destroy;
  }

  void Close() override;

 private:
  const cuda::Context context_;
  int (*const destroy_)(void*);
  void* handle_ = nullptr;
  std::atomic<bool> lent_ = true;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RUNTIME_POOLED_HANDLE_H_
