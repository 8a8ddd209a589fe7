#include "src/core/cuda/pointers.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>

#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"

namespace graphlease::cuda {

std::optional<uint64_t> AllocationId(uint64_t address) {
  uint64_t id = 0;
  const CUresult result = Insist([&] {
    return driver().cuPointerGetAttribute_fn(
        &id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address);
  });
  if (result != CUDA_SUCCESS) return std::nullopt;
  return id;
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
