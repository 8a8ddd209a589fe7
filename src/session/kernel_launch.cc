#include "src/session/kernel_launch.h"

#include <array>
#include <cstring>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/cuda/errors.h"

namespace graphlease::internal {
namespace {

// A kernel's limit is shared by all threads, and must only ever rise.
constinit std::mutex shared_memory_limit_mutex;

absl::Status AllowSharedMemory(cudaKernel_t kernel, const LaunchShape& shape) {
  if (shape.shared_bytes == 0) return absl::OkStatus();
  const std::lock_guard lock(shared_memory_limit_mutex);
  cudaFuncAttributes attributes = {};
  GL_RETURN_IF_ERROR(GL_CUDA(cudaFuncGetAttributes, &attributes, kernel));
  const int bytes = static_cast<int>(shape.shared_bytes);
  if (bytes <= attributes.maxDynamicSharedSizeBytes) return absl::OkStatus();
  return GL_CUDA(cudaFuncSetAttribute, kernel,
                 cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}

}  // namespace

absl::Status LaunchKernel(cudaKernel_t kernel, const LaunchShape& shape,
                          void** parameters, cudaStream_t stream,
                          const DeviceTraits& device) {
  if (shape.shared_bytes > device.max_shared_bytes_per_block) {
    return absl::InvalidArgumentError(
        absl::StrCat("it asks for ", shape.shared_bytes,
                     " bytes of shared memory, and the device allows ",
                     device.max_shared_bytes_per_block));
  }
  GL_RETURN_IF_ERROR(AllowSharedMemory(kernel, shape));

  std::array<cudaLaunchAttribute, 2> attributes = {};
  cudaLaunchConfig_t config = {.gridDim = shape.grid,
                               .blockDim = shape.block,
                               .dynamicSmemBytes = shape.shared_bytes,
                               .stream = stream,
                               .attrs = attributes.data(),
                               .numAttrs = 0};
  if (shape.waits_on_predecessor && device.architecture >= 90) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  }
  const dim3& cluster = shape.cluster;
  if (cluster.x * cluster.y * cluster.z != 1) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeClusterDimension;
    attribute.val.clusterDim = {cluster.x, cluster.y, cluster.z};
  }
  return GL_CUDA(cudaLaunchKernelExC, &config, kernel, parameters);
}

size_t KernelLaunch::AddParameter(const void* data, size_t size) {
  parameters_.push_back({bytes_.size(), size});
  pointers_.push_back(nullptr);
  const auto* first = static_cast<const std::byte*>(data);
  bytes_.insert(bytes_.end(), first, first + size);
  // Keeps the next parameter aligned.
  bytes_.resize((bytes_.size() + 7) / 8 * 8);
  return parameters_.size() - 1;
}

void KernelLaunch::SetParameter(size_t index, const void* data) {
  std::memcpy(&bytes_[parameters_[index].offset], data,
              parameters_[index].size);
}

void** KernelLaunch::PointToParameters() {
  for (size_t i = 0; i < parameters_.size(); ++i) {
    pointers_[i] = &bytes_[parameters_[i].offset];
  }
  return pointers_.data();
}

absl::Status KernelLaunch::Launch(cudaStream_t stream,
                                  const DeviceTraits& device) {
  return LaunchKernel(kernel_, shape_, PointToParameters(), stream, device);
}

absl::Status KernelLaunch::Patch(cudaGraphExec_t executable,
                                 cudaGraphNode_t node) {
  const cudaKernelNodeParams parameters = {
      .func = kernel_,
      .gridDim = shape_.grid,
      .blockDim = shape_.block,
      .sharedMemBytes = static_cast<unsigned>(shape_.shared_bytes),
      .kernelParams = PointToParameters(),
      .extra = nullptr};
  return GL_CUDA(cudaGraphExecKernelNodeSetParams, executable, node,
                 &parameters);
}

}  // namespace graphlease::internal
