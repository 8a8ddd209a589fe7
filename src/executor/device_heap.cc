#include "src/executor/device_heap.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"
#include "src/core/cuda/features.h"
#include "src/core/runtime/process.h"

namespace graphlease::executor {

absl::StatusOr<std::shared_ptr<DeviceHeap>> DeviceHeap::Create(int device) {
  GL_RETURN_IF_ERROR(internal::StartProcess());
  GL_ASSIGN_OR_RETURN(const cuda::Context context,
                      cuda::Context::Start(device));
  std::shared_ptr<DeviceHeap> heap(new DeviceHeap(context));
  GL_ASSIGN_OR_RETURN(heap->stream_, cuda::CreateNonBlockingStream(context));
  GL_ASSIGN_OR_RETURN(const bool has_pools, cuda::HasMemoryPools(device));
  if (!has_pools) return heap;
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device};
  GL_RETURN_IF_ERROR(heap->InContext(
      [&] { return GL_CUDA(cudaMemPoolCreate, &heap->pool_, &properties); }));
  return heap;
}

DeviceHeap::~DeviceHeap() {
  const cuda::TeardownScope scope(context_);
  if (!scope.usable()) return;
  for (int32_t* page : spare_pages_) {
    cuda::Insist([&] { return GL_CUDA(cudaFreeHost, page); }).IgnoreError();
  }
  if (pool_ != nullptr) GL_CUDA(cudaMemPoolDestroy, pool_).IgnoreError();
}

absl::StatusOr<std::shared_ptr<std::byte>> DeviceHeap::Allocate(size_t bytes) {
  std::shared_ptr<std::byte> memory;
  const absl::Status status = InContext([&] {
    void* address = nullptr;
    const size_t size = std::max<size_t>(bytes, 1);
    GL_RETURN_IF_ERROR(pool_ == nullptr
                           ? GL_CUDA(cudaMalloc, &address, size)
                           : GL_CUDA(cudaMallocFromPoolAsync, &address, size,
                                     pool_, stream_.get()));
    memory.reset(
        static_cast<std::byte*>(address),
        [heap = shared_from_this()](std::byte* freed) { heap->Free(freed); });
    return GL_CUDA(cudaStreamSynchronize, stream_.get());
  });
  if (status.ok()) return memory;
  return absl::Status(status.code(),
                      absl::StrCat("cannot allocate ", bytes,
                                   " bytes on the GPU: ", status.message()));
}

absl::StatusOr<std::shared_ptr<int32_t>> DeviceHeap::AllocateFlags() {
  std::unique_lock lock(pages_mutex_);
  void* page = nullptr;
  if (spare_pages_.empty()) {
    // So that giving the page back cannot fail.
    spare_pages_.reserve(++page_count_);
    GL_RETURN_IF_ERROR(InContext([&] {
      return GL_CUDA(cudaHostAlloc, &page, kFlagsPerPage * sizeof(int32_t),
                     cudaHostAllocMapped | cudaHostAllocPortable);
    }));
  } else {
    page = spare_pages_.back();
    spare_pages_.pop_back();
  }
  lock.unlock();
  auto* flags = static_cast<int32_t*>(page);
  std::fill_n(flags, kFlagsPerPage, 0);
  return std::shared_ptr<int32_t>(
      flags, [heap = shared_from_this()](int32_t* freed) {
        const std::lock_guard freeing(heap->pages_mutex_);
        heap->spare_pages_.push_back(freed);
      });
}

absl::Status DeviceHeap::Copy(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  return InContext([&] {
    GL_RETURN_IF_ERROR(GL_CUDA(cudaMemcpyAsync, to, from, bytes,
                               cudaMemcpyDefault, stream_.get()));
    return GL_CUDA(cudaStreamSynchronize, stream_.get());
  });
}

absl::Status DeviceHeap::WaitForDefaultStream() {
  return InContext([&] {
    // Fails while a blocking stream is captured, which a wait would break.
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (!GL_CUDA(cudaStreamIsCapturing, cudaStreamLegacy, &capture).ok())
      return absl::OkStatus();
    return GL_CUDA(cudaStreamSynchronize, cudaStreamLegacy);
  });
}

absl::Status DeviceHeap::Clear(std::byte* memory, size_t bytes) {
  return InContext([&] {
    GL_RETURN_IF_ERROR(
        GL_CUDA(cudaMemsetAsync, memory, 0, bytes, stream_.get()));
    return GL_CUDA(cudaStreamSynchronize, stream_.get());
  });
}

absl::Status DeviceHeap::InContext(
    absl::FunctionRef<absl::Status()> calls) const {
  GL_RETURN_IF_ERROR(internal::StartProcess());
  GL_RETURN_IF_ERROR(context_.CheckAlive());
  const cuda::ContextScope scope(context_);
  GL_RETURN_IF_ERROR(scope.status());
  const cuda::CaptureModeScope relaxed;
  return calls();
}

void DeviceHeap::Free(std::byte* memory) {
  const cuda::TeardownScope scope(context_);
  if (!scope.usable()) return;
  if (pool_ == nullptr) {
    GL_CUDA(cudaFree, memory).IgnoreError();
    return;
  }
  GL_CUDA(cudaFreeAsync, memory, stream_.get()).IgnoreError();
  // The pool hands its spare memory back to the device at a synchronize.
  GL_CUDA(cudaStreamSynchronize, stream_.get()).IgnoreError();
}

}  // namespace graphlease::executor
