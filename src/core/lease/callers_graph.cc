#include "src/core/lease/callers_graph.h"

#include <dlfcn.h>

#include <utility>

#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"
#include "src/core/lease/lease.h"
#include "src/core/lease/stream_record.h"

namespace graphlease::internal {
namespace {

// Keeps the shared library that holds an address from being unloaded.
class LibraryPin {
 public:
  explicit LibraryPin(const void* code) {
    Dl_info info;
    if (dladdr(code, &info) == 0) return;
    handle_ = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }
  LibraryPin(const LibraryPin&) = delete;
  LibraryPin& operator=(const LibraryPin&) = delete;
  ~LibraryPin() {
    if (handle_ == nullptr) return;
    // Unloading frees the library's kernels.
    const cuda::CaptureModeScope relaxed;
    dlclose(handle_);
  }

 private:
  void* handle_ = nullptr;
};

struct Kept {
  LibraryPin library;
  Keepsake keepsake;  // Ends first.

  Kept(const void* code, Keepsake kept)
      : library(code), keepsake(std::move(kept)) {}
};

class KeptByGraph : public Retiree {
 public:
  explicit KeptByGraph(std::shared_ptr<Kept> kept)
      : Retiree(Rank::kArena, "keepsake"), kept_(std::move(kept)) {}

  // Its destructor is foreign code, which may end sessions.
  void Close() override {
    StreamLock::WhenAvailable([kept = std::move(kept_)] {});
  }

 private:
  std::shared_ptr<Kept> kept_;
};

void Retire(void* retiree) { Retiree::Retire(static_cast<Retiree*>(retiree)); }

}  // namespace

absl::Status GiveToGraph(cudaGraph_t graph, std::unique_ptr<Retiree> owned) {
  Retiree* const retiree = owned.release();
  cudaUserObject_t owner = nullptr;
  absl::Status status = GL_CUDA(cudaUserObjectCreate, &owner, retiree, Retire,
                                1, cudaUserObjectNoDestructorSync);
  if (!status.ok()) {
    Retire(retiree);
    return status;
  }
  const cudaError_t retained =
      cudaGraphRetainUserObject(graph, owner, 1, cudaGraphUserObjectMove);
  if (retained == cudaSuccess) return absl::OkStatus();
  cuda::ClearLastError(retained);
  GL_CUDA(cudaUserObjectRelease, owner, 1).IgnoreError();
  return cuda::ToStatus(retained, "cudaGraphRetainUserObject");
}

absl::Status KeepWithCallersGraph(
    const LeaseToken& token, const void* code,
    absl::FunctionRef<absl::StatusOr<Keepsake>()> make) {
  GL_RETURN_IF_ERROR(StreamLock::CheckAvailable());
  if (!token.valid()) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(const std::shared_ptr<Lease> lease, Lease::Of(token));
  StreamRecord& record = *lease->record();
  if (record.stream == cudaStreamLegacy) return absl::OkStatus();
  const StreamLock lock(record);
  if (!lease->is_open()) return absl::OkStatus();
  GL_RETURN_IF_ERROR(record.context.CheckAlive());
  const cuda::ContextScope scope(record.context);
  GL_RETURN_IF_ERROR(scope.status());
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaStreamIsCapturing, record.stream, &capture));
  if (capture == cudaStreamCaptureStatusNone) return absl::OkStatus();

  // A program that only ever captures must not pile up what it has dropped.
  Retiree::CloseAll();
  GL_ASSIGN_OR_RETURN(const cuda::CaptureFront front,
                      cuda::FrontOf(record.stream));
  GL_ASSIGN_OR_RETURN(Keepsake keepsake, make());
  return GiveToGraph(front.graph,
                     std::make_unique<KeptByGraph>(
                         std::make_shared<Kept>(code, std::move(keepsake))));
}

}  // namespace graphlease::internal
