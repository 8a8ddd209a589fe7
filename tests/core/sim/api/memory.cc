// Allocations, copies and fills.

#include <cuda_runtime_api.h>

#include <memory>

#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/capture.h"
#include "tests/core/sim/machine/handles.h"
#include "tests/core/sim/machine/queue.h"

namespace graphlease::sim {
namespace {

void* Allocate(size_t bytes, bool pinned) {
  const std::shared_ptr<Context> context = CurrentContext();
  RequireUnsafeCallAllowed();
  return machine().memory.Allocate(
      *context, pinned ? Backing::kPinned : context->device, bytes);
}

void FreeNow(void* pointer, bool pinned) {
  const Region* region = machine().memory.Find(AddressOf(pointer));
  if (region != nullptr) {
    if (const auto user = PendingUserOf(region->begin, region->end())) {
      FailWithFault("freed memory under pending work: " + *user);
    }
  }
  machine().memory.Free(pointer, pinned);
}

void Free(void* pointer, bool pinned) {
  const std::shared_ptr<Context> context = CurrentContext();
  if (pointer == nullptr) return;
  RequireUnsafeCallAllowed();
  WaitForContext(context);
  FreeNow(pointer, pinned);
}

// Outside a capture, pageable memory is read or written before this returns.
void Copy(void* to, const void* from, size_t bytes,
          const std::shared_ptr<Stream>& stream) {
  if (bytes == 0) return;
  const bool captured = stream->capture != nullptr;
  const bool waits = !captured && machine().memory.IsPageable(AddressOf(to));
  Submit(stream, [&]() -> Action {
    CopyAction copy = MakeCopyAction(to, from, bytes);
    if (!captured && !waits && machine().memory.IsPageable(AddressOf(from))) {
      const auto* begin = static_cast<const std::byte*>(from);
      copy.staged.assign(begin, begin + bytes);
    }
    return copy;
  });
  if (waits) WaitFor(TailOf(stream));
}

// Freeing an older allocation fails, and leaves the capture whole.
void AddFreeNode(const void* pointer, const std::shared_ptr<Stream>& stream) {
  for (const Node& node : FindGraph(stream->capture->graph).nodes) {
    const auto* const mark = std::get_if<MarkAction>(&node.action);
    if (mark == nullptr || mark->memory == nullptr ||
        mark->memory->address != pointer) {
      continue;
    }
    mark->memory->has_free_node = true;
    const MarkAction free = {cudaGraphNodeTypeMemFree, nullptr, mark->memory};
    return Submit(stream, [&]() -> Action { return free; });
  }
  Fail(cudaErrorInvalidValue);
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return RuntimeCall(__func__,
                     [&] { *pointer = Allocate(bytes, /*pinned=*/false); });
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return RuntimeCall(__func__,
                     [&] { *pointer = Allocate(bytes, /*pinned=*/true); });
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes,
                          unsigned int /*flags*/) {
  return RuntimeCall(__func__,
                     [&] { *pointer = Allocate(bytes, /*pinned=*/true); });
}

cudaError_t cudaFree(void* pointer) {
  return RuntimeCall(__func__, [&] { Free(pointer, /*pinned=*/false); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return RuntimeCall(__func__, [&] { Free(pointer, /*pinned=*/true); });
}

// A pool keeps nothing here: its memory is that of the stream's context.
cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool,
                              const cudaMemPoolProps* /*properties*/) {
  return RuntimeCall(__func__, [&] {
    Require(!machine().fractional, cudaErrorNotSupported);
    *pool = reinterpret_cast<cudaMemPool_t>(&machine());
  });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t /*pool*/) {
  return RuntimeCall(__func__, [] {});
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t bytes,
                                    cudaMemPool_t /*pool*/,
                                    cudaStream_t stream) {
  return RuntimeCall(__func__, [&] {
    const Context& context = *FindStream(stream)->context;
    *pointer = machine().memory.Allocate(context, context.device, bytes);
  });
}

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  return RuntimeCall(__func__, [&] {
    const std::shared_ptr<Stream> on = FindStream(stream);
    if (on->capture == nullptr) {
      *pointer =
          machine().memory.Allocate(*on->context, on->context->device, bytes);
      return;
    }
    Submit(on, [&]() -> Action {
      const auto memory = std::make_shared<GraphMemory>(on->context, bytes);
      *pointer = memory->address;
      return MarkAction{.type = cudaGraphNodeTypeMemAlloc, .memory = memory};
    });
  });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return DestroyCall(__func__, [&] {
    const std::shared_ptr<Stream> on = FindStream(stream);
    if (on->capture != nullptr) return AddFreeNode(pointer, on);
    WaitFor(TailOf(on));
    FreeNow(pointer, /*pinned=*/false);
  });
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return cudaMemsetAsync(to, value, bytes, cudaStreamLegacy);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes,
                       cudaMemcpyKind /*kind*/) {
  return RuntimeCall(__func__, [&] {
    const std::shared_ptr<Stream> legacy = FindStream(cudaStreamLegacy);
    Copy(to, from, bytes, legacy);
    WaitFor(TailOf(legacy));
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                            cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  return RuntimeCall(__func__,
                     [&] { Copy(to, from, bytes, FindStream(stream)); });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes,
                            cudaStream_t stream) {
  return RuntimeCall(__func__, [&] {
    const std::shared_ptr<Stream> on = FindStream(stream);
    if (bytes == 0) return;
    Submit(on, [&]() -> Action { return MakeFillAction(to, value, 1, bytes); });
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes,
                                     const void* pointer) {
  return RuntimeCall(__func__, [&] {
    *attributes = {};
    attributes->device = cudaInvalidDeviceId;
    const Region* region = machine().memory.Find(AddressOf(pointer));
    if (region == nullptr) return;
    attributes->devicePointer = const_cast<void*>(pointer);
    if (region->backing->device == Backing::kPinned) {
      attributes->type = cudaMemoryTypeHost;
      attributes->device = region->owner->device;
      attributes->hostPointer = attributes->devicePointer;
    } else {
      attributes->type = cudaMemoryTypeDevice;
      attributes->device = region->backing->device;
    }
  });
}

}  // extern "C"
}  // namespace graphlease::sim
