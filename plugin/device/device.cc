#include "plugin/device/device.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"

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

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> Device::Create(DeviceInfo info) {
  OrtMemoryInfo* memory_info = nullptr;
  // With another vendor or an alignment, ONNX Runtime would copy the buffers
  // that Python binds as "cuda".
  GL_RETURN_IF_ERROR(FromOrt(Api().CreateMemoryInfo_V2(
      info.plan_only ? "GraphLeasePlanOnly" : "Cuda",
      OrtMemoryInfoDeviceType_GPU,
      info.plan_only ? kPlanOnlyVendorId : kNvidiaVendorId, info.ordinal,
      OrtDeviceMemoryType_DEFAULT, /*alignment=*/0, OrtDeviceAllocator,
      &memory_info)));
  return std::shared_ptr<Device>(new Device(std::move(info), memory_info));
}

Device::Device(DeviceInfo info, OrtMemoryInfo* memory_info)
    : info_(std::move(info)),
      memory_info_(memory_info, Api().ReleaseMemoryInfo),
      streams_(info_.ordinal) {}

bool Device::Holds(const OrtMemoryDevice* memory) const {
  const OrtEpApi& api = EpApi();
  const OrtMemoryDevice* own = api.MemoryInfo_GetMemoryDevice(memory_info());
  // Not MemoryDevice_AreEqual(), which also compares alignments.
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
    GL_ASSIGN_OR_RETURN(heap_, executor::DeviceHeap::Create(info_.ordinal));
  }
  return heap_;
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

absl::Status Device::Copy(void* to, const void* from, size_t bytes,
                          LeasedStream* stream) {
  if (bytes == 0 || to == from) return absl::OkStatus();
  if (info_.plan_only) {
    std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }
  if (stream != nullptr) {
    const Accesses accesses = {.reads = {&from, 1}, .writes = {&to, 1}};
    GL_RETURN_IF_ERROR(
        uses_.WaitForConflicts(stream->timeline().get(), accesses));
    GL_RETURN_IF_ERROR(stream->QueueCopy(to, from, bytes));
    uses_.NoteWork(stream->timeline(), accesses);
    return absl::OkStatus();
  }
  GL_RETURN_IF_ERROR(uses_.WaitUntilIdle(to));
  GL_RETURN_IF_ERROR(uses_.WaitUntilIdle(from));
  GL_ASSIGN_OR_RETURN(const auto device_heap, heap());
  return device_heap->Copy(to, from, bytes);
}

}  // namespace graphlease::plugin
