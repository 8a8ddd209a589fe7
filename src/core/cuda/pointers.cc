#include "src/core/cuda/pointers.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>

#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"

namespace graphlease::cuda {

// The call for one attribute fails for a foreign address, and compute-sanitizer
// reports that. This one leaves zeros.
Allocation AllocationAt(uint64_t address) {
  uint64_t id = 0;
  CUdeviceptr range = 0;
  size_t range_bytes = 0;
  const std::byte* on_host = nullptr;
  unsigned is_managed = 0;
  std::array attributes = {
      CU_POINTER_ATTRIBUTE_BUFFER_ID, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
      CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_HOST_POINTER,
      CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void*, 5> answers = {&id, &range, &range_bytes,
                                  static_cast<void*>(&on_host), &is_managed};
  Insist([&] {
    return driver().cuPointerGetAttributes_fn(
        attributes.size(), attributes.data(), answers.data(), address);
  });
  if (id == 0) return {};
  const bool is_inside = address >= range && address - range < range_bytes;
  return {id, is_inside ? range + range_bytes - address : 0, on_host,
          is_managed != 0};
}

absl::StatusOr<bool> IsPageable(const void* address) {
  cudaPointerAttributes memory = {};
  GL_RETURN_IF_ERROR(GL_CUDA(cudaPointerGetAttributes, &memory, address));
  return memory.type == cudaMemoryTypeUnregistered;
}

absl::StatusOr<Reach> ReachOf(const void* buffer, size_t bytes) {
  const auto address = reinterpret_cast<CUdeviceptr>(buffer);
  // All stay zero for memory that CUDA does not know.
  CUdeviceptr on_device = 0;
  CUdeviceptr range = 0;
  size_t range_bytes = 0;
  unsigned type = 0;
  std::array attributes = {CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                           CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                           CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                           CU_POINTER_ATTRIBUTE_MEMORY_TYPE};
  std::array<void*, 4> answers = {&on_device, &range, &range_bytes, &type};
  GL_RETURN_IF_ERROR(GL_DRIVER(cuPointerGetAttributes, attributes.size(),
                               attributes.data(), answers.data(), address));
  if (on_device != address || address < range ||
      address - range + bytes > range_bytes) {
    return Reach::kNowhere;
  }
  return type == CU_MEMORYTYPE_HOST ? Reach::kHost : Reach::kDevice;
}

}  // namespace graphlease::cuda
