#include "tests/core/sim/api/driver_twins.h"

#include <cuda_runtime_api.h>

#include "absl/functional/function_ref.h"
#include "src/core/cuda/toolkit.h"
#include "tests/core/sim/machine/machine.h"

namespace graphlease::sim {
namespace {

// The driver starts no context, and leaves the runtime's last error alone.
CUresult AsDriver(absl::FunctionRef<cudaError_t()> runtime_call) {
  if (this_thread().context == ThreadState::kNoContext) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  const cudaError_t last_error = this_thread().last_error;
  const cudaError_t error = runtime_call();
  this_thread().last_error = last_error;
  return static_cast<CUresult>(error);
}

}  // namespace

CUresult EventRecord(CUevent event, CUstream stream) {
  return AsDriver([&] { return cudaEventRecord(event, stream); });
}

CUresult FuncGetAttribute(int* value, CUfunction_attribute attribute,
                          CUfunction function) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  cudaFuncAttributes attributes = {};
  const CUresult result =
      AsDriver([&] { return cudaFuncGetAttributes(&attributes, function); });
  *value = attributes.maxDynamicSharedSizeBytes;
  return result;
}

CUresult GraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                      const CUDA_KERNEL_NODE_PARAMS* kernel) {
  const cudaKernelNodeParams parameters = {
      kernel->func,
      {kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ},
      {kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ},
      kernel->sharedMemBytes,
      kernel->kernelParams};
  return AsDriver([&] {
    return cudaGraphExecKernelNodeSetParams(executable, node, &parameters);
  });
}

CUresult FuncSetAttribute(CUfunction function, CUfunction_attribute attribute,
                          int value) {
  return AsDriver([&] {
    return cudaFuncSetAttribute(
        function, static_cast<cudaFuncAttribute>(attribute), value);
  });
}

CUresult GraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                      const CUDA_MEMSET_NODE_PARAMS* fill,
                                      CUcontext /*context*/) {
  const cudaMemsetParams parameters = {
      reinterpret_cast<void*>(fill->dst),  // NOLINT(performance-no-int-to-ptr)
      fill->pitch,
      fill->value,
      fill->elementSize,
      fill->width,
      fill->height};
  return AsDriver([&] {
    return cudaGraphExecMemsetNodeSetParams(executable, node, &parameters);
  });
}

CUresult GraphConditionalHandleCreate(CUgraphConditionalHandle* handle,
                                      CUgraph graph, CUcontext /*context*/,
                                      unsigned value, unsigned flags) {
  cudaGraphConditionalHandle made = 0;
  const CUresult result = AsDriver([&] {
    return cudaGraphConditionalHandleCreate(&made, graph, value, flags);
  });
  *handle = made;
  return result;
}

CUresult GraphAddNode(CUgraphNode* added, CUgraph graph,
                      const CUgraphNode* dependencies,
                      const CUgraphEdgeData* /*edges*/, size_t count,
                      CUgraphNodeParams* parameters) {
  CUDA_CONDITIONAL_NODE_PARAMS& wanted = parameters->conditional;
  cudaGraphNodeParams node = {static_cast<cudaGraphNodeType>(parameters->type)};
  node.conditional.handle = wanted.handle;
  node.conditional.type =
      static_cast<cudaGraphConditionalNodeType>(wanted.type);
  node.conditional.size = wanted.size;
  const CUresult result = AsDriver([&] {
    return cudaGraphAddNode(added, graph, dependencies, nullptr, count, &node);
  });
  wanted.phGraph_out = node.conditional.phGraph_out;
  return result;
}

CUresult GraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  cudaGraphNodeType found = cudaGraphNodeTypeEmpty;
  const CUresult result =
      AsDriver([&] { return cudaGraphNodeGetType(node, &found); });
  *type = static_cast<CUgraphNodeType>(found);
  return result;
}

CUresult GraphLaunch(CUgraphExec executable, CUstream stream) {
  return AsDriver([&] { return cudaGraphLaunch(executable, stream); });
}

// Both calls load the kernel, which has the one handle in every context.
CUresult KernelGetFunction(CUfunction* function, CUkernel kernel) {
  *function = reinterpret_cast<CUfunction>(kernel);
  cudaFuncAttributes unused = {};
  return AsDriver([&] { return cudaFuncGetAttributes(&unused, kernel); });
}

CUresult LaunchKernelEx(const CUlaunchConfig* config, CUfunction function,
                        void** parameters, void** /*extra*/) {
  // The two APIs lay out and number their attributes alike.
  const cudaLaunchConfig_t launch = {
      {config->gridDimX, config->gridDimY, config->gridDimZ},
      {config->blockDimX, config->blockDimY, config->blockDimZ},
      config->sharedMemBytes,
      config->hStream,
      reinterpret_cast<cudaLaunchAttribute*>(config->attrs),
      config->numAttrs};
  return AsDriver(
      [&] { return cudaLaunchKernelExC(&launch, function, parameters); });
}

CUresult StreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  cudaStreamCaptureStatus found = cudaStreamCaptureStatusNone;
  const CUresult result =
      AsDriver([&] { return cudaStreamIsCapturing(stream, &found); });
  *status = static_cast<CUstreamCaptureStatus>(found);
  return result;
}

}  // namespace graphlease::sim
