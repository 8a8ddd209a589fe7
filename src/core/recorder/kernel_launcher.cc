#include "src/core/recorder/kernel_launcher.h"

#include <cstdint>
#include <mutex>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"

namespace graphlease::internal {
namespace {

#ifdef GRAPHLEASE_NO_PROGRAMMATIC_EDGES
constexpr bool kMayStartEarly = false;
#else
constexpr bool kMayStartEarly = true;
#endif

// A kernel's limit is shared by all threads, and must only ever rise.
constinit std::mutex shared_memory_limit_mutex;

absl::StatusOr<size_t> SharedMemoryLimitOf(CUfunction function) {
  int bytes = 0;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuFuncGetAttribute, &bytes,
                               CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                               function));
  return bytes;
}

// CUDA would read as many bytes as the kernel has, wherever they lie.
absl::Status CheckArguments(CUfunction function,
                            std::span<const KernelArgument> arguments) {
  GL_ASSIGN_OR_RETURN(const std::vector<size_t> sizes,
                      cuda::ParameterSizesOf(function));
  if (sizes.size() != arguments.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("it has ", sizes.size(), " parameters, and was given ",
                     arguments.size(), " arguments"));
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == arguments[i].size) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("parameter ", i, " has ", sizes[i],
                     " bytes, and its argument has ", arguments[i].size));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status KernelLauncher::AllowSharedMemory(Loaded& loaded,
                                               size_t bytes) const {
  if (bytes > device_.max_shared_bytes_per_block) {
    return absl::InvalidArgumentError(
        absl::StrCat("it asks for ", bytes,
                     " bytes of shared memory, and the device allows ",
                     device_.max_shared_bytes_per_block));
  }
  const std::lock_guard lock(shared_memory_limit_mutex);
  GL_ASSIGN_OR_RETURN(loaded.shared_bytes,
                      SharedMemoryLimitOf(loaded.function));
  if (bytes <= loaded.shared_bytes) return absl::OkStatus();
  if (loaded.handle.kernel == nullptr) {
    return GL_DRIVER(cuFuncSetAttribute, loaded.function,
                     CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                     static_cast<int>(bytes));
  }
  return GL_CUDA(cudaFuncSetAttribute, loaded.handle.kernel,
                 cudaFuncAttributeMaxDynamicSharedMemorySize,
                 static_cast<int>(bytes));
}

absl::Status KernelLauncher::Launch(const KernelHandle& kernel,
                                    const LaunchShape& shape,
                                    std::span<const KernelArgument> arguments,
                                    const BoundParameters& bound,
                                    cudaStream_t stream) {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  const uintptr_t key = reinterpret_cast<uintptr_t>(kernel.kernel) |
                        reinterpret_cast<uintptr_t>(kernel.function);
  if (key == 0) return absl::InvalidArgumentError("its handle is null");
  Loaded& loaded = loaded_[key * kOddMultiplier >> (64 - kPlaceBits)];
  if (loaded.handle.kernel != kernel.kernel ||
      loaded.handle.function != kernel.function) {
    CUfunction function = kernel.function;
    if (function == nullptr) {
      GL_RETURN_IF_ERROR(
          GL_DRIVER(cuKernelGetFunction, &function, kernel.kernel));
    }
    loaded = {kernel, function};
  }
  if (!kernel.is_typed)
    GL_RETURN_IF_ERROR(CheckArguments(loaded.function, arguments));
  if (shape.shared_bytes > loaded.shared_bytes) {
    GL_RETURN_IF_ERROR(AllowSharedMemory(loaded, shape.shared_bytes));
  }
  GL_RETURN_IF_ERROR(Enqueue(loaded.function, shape, arguments, stream));
  if (IfRecording(writer_) == nullptr) return absl::OkStatus();

  writer_->segment().launches.push_back(
      {loaded.function,
       arguments.size(),
       {shape.cluster.x, shape.cluster.y, shape.cluster.z}});
  if (bound.empty()) return absl::OkStatus();
  return writer_->AddSite(
      stream,
      BoundKernel{KernelLaunch(loaded.function, shape, arguments), bound});
}

absl::Status KernelLauncher::Enqueue(CUfunction function,
                                     const LaunchShape& shape,
                                     std::span<const KernelArgument> arguments,
                                     cudaStream_t stream) const {
  absl::InlinedVector<void*, 24> parameters;
  for (const KernelArgument& argument : arguments) {
    parameters.push_back(const_cast<void*>(argument.data));
  }
  std::array<CUlaunchAttribute, 3> attributes = {};
  CUlaunchConfig config = {shape.grid.x,
                           shape.grid.y,
                           shape.grid.z,
                           shape.block.x,
                           shape.block.y,
                           shape.block.z,
                           static_cast<unsigned>(shape.shared_bytes),
                           stream,
                           attributes.data(),
                           0};
  if (kMayStartEarly && shape.waits_on_predecessor &&
      HasProgrammaticEdges(device_)) {
    CUlaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }
  const dim3& cluster = shape.cluster;
  if (cluster.x != 1 || cluster.y != 1 || cluster.z != 1) {
    CUlaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attribute.value.clusterDim = {cluster.x, cluster.y, cluster.z};
  }
  if (shape.cooperative) {
    CUlaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    attribute.value.cooperative = 1;
  }
  return GL_DRIVER(cuLaunchKernelEx, &config, function, parameters.data(),
                   nullptr);
}

}  // namespace graphlease::internal
