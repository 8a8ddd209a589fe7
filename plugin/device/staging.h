// Pinned host memory for copies from the GPU to pageable memory. CUDA makes
// such a copy under locks that hold up other threads, from the call until the
// work before it and the copy itself are over. A small one is slower too.

#ifndef GRAPHLEASE_PLUGIN_DEVICE_STAGING_H_
#define GRAPHLEASE_PLUGIN_DEVICE_STAGING_H_

#include <cstddef>
#include <mutex>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "plugin/device/leased_stream.h"
#include "src/core/cuda/context.h"

namespace graphlease::plugin {

// Thread-safe.
class Staging {
 public:
  static constexpr size_t kPageBytes = size_t{1} << 20;
  static constexpr size_t kMaxPages = 64;
  // One copy takes turns through at most this many.
  static constexpr size_t kMaxPagesPerCopy = kMaxPages / 4;

  explicit Staging(const cuda::Context& context) : context_(context) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  // Copies after the work on `stream`, and waits for it under no lock. False,
  // with nothing done, if no page is to be had.
  absl::StatusOr<bool> TryCopy(std::byte* to, const std::byte* from,
                               size_t bytes, LeasedStream& stream);

 private:
  using Pages = absl::InlinedVector<std::byte*, kMaxPagesPerCopy>;

  // May give fewer.
  Pages Borrow(size_t count);
  std::byte* NewPage() const;

  const cuda::Context context_;
  std::mutex mutex_;
  size_t page_count_ = 0;
  absl::InlinedVector<std::byte*, kMaxPages> spare_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_DEVICE_STAGING_H_
