#include "plugin/device/device.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"
#include "src/core/runtime/recording_gate.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/model/ir/view.h"

namespace graphlease::plugin {
namespace {

// No maker's, so that plan-only memory is never taken for a GPU's.
constexpr uint32_t kPlanOnlyVendorId = 0xFFFF;

absl::StatusOr<std::shared_ptr<std::byte>> AllocateOnHost(size_t bytes) {
  auto* memory = static_cast<std::byte*>(std::malloc(bytes));
  if (memory == nullptr) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the host has no room for a tensor of ", bytes, " bytes"));
  }
  return std::shared_ptr<std::byte>(memory, std::free);
}

absl::StatusOr<bool> IsPageable(const void* address) {
  cudaPointerAttributes memory = {};
  GL_RETURN_IF_ERROR(GL_CUDA(cudaPointerGetAttributes, &memory, address));
  return memory.type == cudaMemoryTypeUnregistered;
}

// A captured copy happens at each launch of the graph, and not during the run.
absl::Status CheckCapturable(const void* address) {
  GL_ASSIGN_OR_RETURN(const bool pageable, IsPageable(address));
  if (!pageable) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the application is capturing the stream, and this run needs a copy to "
      "or from the host. A captured run must have all inputs and outputs bound "
      "to device memory, no node on the CPU, and no shape that depends on an "
      "input's values");
}

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> Device::Open(DeviceInfo info) {
  static std::mutex mutex;
  static std::map<std::pair<bool, int>, std::weak_ptr<Device>> opened;
  const std::lock_guard lock(mutex);
  std::weak_ptr<Device>& known = opened[{info.plan_only, info.ordinal}];
  if (std::shared_ptr<Device> device = known.lock()) return device;
  OrtMemoryInfo* memory_info = nullptr;
  // With another vendor or an alignment, ONNX Runtime would copy the buffers
  // that Python binds as "cuda".
  GL_RETURN_IF_ERROR(FromOrt(Api().CreateMemoryInfo_V2(
      info.plan_only ? "GraphLeasePlanOnly" : "Cuda",
      OrtMemoryInfoDeviceType_GPU,
      info.plan_only ? kPlanOnlyVendorId : kNvidiaVendorId, info.ordinal,
      OrtDeviceMemoryType_DEFAULT, /*alignment=*/0, OrtDeviceAllocator,
      &memory_info)));
  std::shared_ptr<Device> device(new Device(std::move(info), memory_info));
  known = device;
  return device;
}

Device::Device(DeviceInfo info, OrtMemoryInfo* memory_info)
    : info_(std::move(info)),
      memory_info_(memory_info, Api().ReleaseMemoryInfo),
      streams_(info_.ordinal) {}

bool Device::Holds(const OrtMemoryDevice* memory) const {
  const OrtEpApi& api = EpApi();
  const OrtMemoryDevice* own = api.MemoryInfo_GetMemoryDevice(memory_info());
  if (api.MemoryDevice_AreEqual(memory, own)) return true;
  // They may differ in their alignments alone.
  return api.MemoryDevice_GetDeviceType(memory) ==
             OrtMemoryInfoDeviceType_GPU &&
         api.MemoryDevice_GetMemoryType(memory) ==
             OrtDeviceMemoryType_DEFAULT &&
         api.MemoryDevice_GetVendorId(memory) ==
             api.MemoryDevice_GetVendorId(own) &&
         api.MemoryDevice_GetDeviceId(memory) ==
             api.MemoryDevice_GetDeviceId(own);
}

absl::StatusOr<std::shared_ptr<executor::DeviceHeap>> Device::heap() {
  const std::lock_guard lock(heap_mutex_);
  // After cudaDeviceReset(), new sessions start afresh.
  if (heap_ == nullptr || !heap_->context().alive()) {
    GL_ASSIGN_OR_RETURN(auto made, executor::DeviceHeap::Create(info_.ordinal));
    staging_ = std::make_shared<Staging>(made->context());
    heap_ = std::move(made);
    uses_.RemoveAllBlocks();
    ++heap_generation_;
  }
  return heap_;
}

absl::StatusOr<int64_t> Device::HeapGeneration() {
  if (!info_.plan_only) GL_RETURN_IF_ERROR(heap().status());
  return heap_generation_.load();
}

absl::StatusOr<std::shared_ptr<std::byte>> Device::Allocate(size_t bytes) {
  std::shared_ptr<std::byte> memory;
  if (info_.plan_only) {
    GL_ASSIGN_OR_RETURN(memory, AllocateOnHost(bytes));
  } else {
    GL_ASSIGN_OR_RETURN(const auto device_heap, heap());
    GL_ASSIGN_OR_RETURN(memory, device_heap->Allocate(bytes));
  }
  ++allocations_;
  return memory;
}

absl::Status Device::Synchronize() {
  GL_ASSIGN_OR_RETURN(const auto device_heap, heap());
  return internal::SynchronizeDevice(device_heap->context());
}

absl::Status Device::Copy(void* to, const void* from, size_t bytes,
                          LeasedStream* stream) {
  if (bytes == 0 || to == from) return absl::OkStatus();
  if (info_.plan_only) {
    std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }
  if (stream != nullptr) {
    return CopyOnStream({static_cast<std::byte*>(to), bytes},
                        static_cast<const std::byte*>(from), *stream);
  }
  GL_RETURN_IF_ERROR(uses_.WaitUntilIdle(to));
  GL_RETURN_IF_ERROR(uses_.WaitUntilIdle(from));
  GL_ASSIGN_OR_RETURN(const auto device_heap, heap());
  GL_RETURN_IF_ERROR(device_heap->WaitForDefaultStream());
  return device_heap->Copy(to, from, bytes);
}

absl::Status Device::Rearrange(std::span<std::byte> to,
                               std::span<const std::byte> from, View order,
                               std::shared_ptr<LeasedStream> stream) {
  if (info_.plan_only) {
    const size_t size = SizeOf(order.type);
    for (int64_t i = 0; i < order.count(); ++i)
      std::memcpy(&to[i * size], &from[model::PositionOf(order, i) * size],
                  size);
    return absl::OkStatus();
  }
  const bool waits = stream == nullptr;
  if (waits) {
    GL_ASSIGN_OR_RETURN(const auto device_heap, heap());
    GL_RETURN_IF_ERROR(device_heap->WaitForDefaultStream());
    GL_ASSIGN_OR_RETURN(stream, streams_.Create());
  }
  const Accesses accesses = {.reads = {&from, 1}, .writes = {&to, 1}};
  GL_RETURN_IF_ERROR(stream->KeepWithCallersGraph([&] {
    return std::make_shared<UseTracker::Shares>(uses_.Share(accesses));
  }));
  GL_RETURN_IF_ERROR(
      uses_.WaitForConflicts(stream->timeline().get(), accesses));
  absl::Status status = stream->Queue([&](Recorder& recorder) {
    // A copy is the same on every card.
    kernels::Frame frame(recorder, kernels::kH100);
    order.buffer = frame.AddInput({from.data(), from.size()});
    return kernels::Copy(frame, order,
                         DenseView(frame.AddOutput({to.data(), to.size()}),
                                   order.type, order.dims));
  });
  uses_.NoteWork(stream->timeline(), accesses);
  if (waits) status.Update(stream->timeline()->Wait());
  return status;
}

absl::Status Device::CopyOnStream(std::span<std::byte> to,
                                  const std::byte* from, LeasedStream& stream) {
  const std::span read(from, to.size());
  const Accesses accesses = {.reads = {&read, 1}, .writes = {&to, 1}};
  GL_RETURN_IF_ERROR(
      stream.KeepWithCallersGraph([&]() -> absl::StatusOr<internal::Keepsake> {
        GL_RETURN_IF_ERROR(CheckCapturable(from));
        GL_RETURN_IF_ERROR(CheckCapturable(to.data()));
        return std::make_shared<UseTracker::Shares>(uses_.Share(accesses));
      }));
  GL_RETURN_IF_ERROR(uses_.WaitForConflicts(stream.timeline().get(), accesses));
  if (const std::shared_ptr<Staging> staging = StagingFor(to)) {
    GL_ASSIGN_OR_RETURN(const bool copied,
                        staging->TryCopy(to.data(), from, to.size(), stream));
    if (copied) return absl::OkStatus();
  }
  absl::Status queued = stream.QueueCopy(to.data(), from, to.size());
  // Even a failed call may have queued the copy.
  uses_.NoteWork(stream.timeline(), accesses);
  return queued;
}

std::shared_ptr<Staging> Device::StagingFor(std::span<std::byte> to) {
  // CUDA's own copy overlaps its two halves, which makes a large one quicker,
  // and a thread that is alone holds up nobody with it. But it returns with the
  // GPU idle, and the run's end then takes one more round trip.
  constexpr size_t kMaxSmallBytes = size_t{128} << 10;
  const bool is_small = to.size() <= kMaxSmallBytes;
  const std::thread::id thread = std::this_thread::get_id();
  const std::thread::id last = last_downloader_;
  if ((last == thread && !is_small) || !IsPageable(to.data()).value_or(false))
    return nullptr;
  last_downloader_ = thread;
  // heap() replaces the pages of a context that has died.
  if ((last == std::thread::id() && !is_small) || !heap().ok()) return nullptr;
  const std::lock_guard lock(heap_mutex_);
  return staging_;
}

}  // namespace graphlease::plugin
