// Kernels and host functions.

#include <cuda_runtime_api.h>

#include <memory>
#include <span>

#include "tests/core/sim/api/cupti.h"
#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/handles.h"
#include "tests/core/sim/machine/queue.h"

namespace graphlease::sim {
namespace {

// All kernels are one module, which loads on first use into an idle context.
void LoadKernels() {
  const std::shared_ptr<Context> context = CurrentContext();
  if (context->kernels_loaded) return;
  WaitForContext(context);
  context->kernels_loaded = true;
}

void Launch(const cudaLaunchConfig_t& config, const void* function,
            void** arguments) {
  LoadKernels();
  const std::shared_ptr<Stream> stream = FindStream(config.stream);
  Require(stream->context == CurrentContext(), cudaErrorInvalidResourceHandle);
  Submit(stream, [&]() -> Action {
    KernelAction action =
        MakeKernelAction(function, config.gridDim, config.blockDim,
                         config.dynamicSmemBytes, arguments);
    for (const auto& attribute : std::span(config.attrs, config.numAttrs)) {
      if (attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization) {
        action.programmatic =
            attribute.val.programmaticStreamSerializationAllowed != 0;
      }
    }
    return action;
  });
}

}  // namespace

extern "C" {

cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  return RuntimeCall(__func__, [&] {
    *kernel = reinterpret_cast<cudaKernel_t>(&FindKernel(function));
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes,
                                  const void* function) {
  return RuntimeCall(__func__, [&] {
    LoadKernels();
    *attributes = {};
    attributes->maxThreadsPerBlock = kMaxThreadsPerBlock;
    attributes->maxDynamicSharedSizeBytes =
        static_cast<int>(FindKernel(function).shared_limit[CurrentDevice()]);
    attributes->ptxVersion = attributes->binaryVersion = 90;
  });
}

cudaError_t cudaFuncSetAttribute(const void* function,
                                 cudaFuncAttribute attribute, int value) {
  return RuntimeCall(__func__, [&] {
    LoadKernels();
    Kernel& kernel = FindKernel(function);
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return;
    Require(value >= 0 && value <= kMaxSharedBytes);
    kernel.shared_limit[CurrentDevice()] = value;
  });
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(
    int* blocks, const void* /*function*/,
    const cudaLaunchConfig_t* /*config*/) {
  return RuntimeCall(__func__, [&] { *blocks = 8; });
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block,
                             void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  AnnounceLaunch(stream, function);
  return RuntimeCall(__func__, [&] {
    Launch({grid, block, shared_bytes, stream}, function, arguments);
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config,
                                const void* function, void** arguments) {
  AnnounceLaunch(config->stream, function);
  return RuntimeCall(__func__, [&] { Launch(*config, function, arguments); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function,
                               void* data) {
  return RuntimeCall(__func__, [&] {
    Require(function != nullptr);
    Submit(FindStream(stream),
           [&]() -> Action { return HostAction{function, data}; });
  });
}

}  // extern "C"
}  // namespace graphlease::sim
