// The driver calls that the runtime lacks, or that it slows on the way of a
// launch. They are looked up, never linked, so the library loads on a machine
// without a driver.

#ifndef GRAPHLEASE_SRC_CORE_CUDA_DRIVER_H_
#define GRAPHLEASE_SRC_CORE_CUDA_DRIVER_H_

#include <cuda.h>

#include "absl/status/status.h"
#include "src/core/cuda/errors.h"

// Calls a function of the driver and gives a status that names it.
#define GL_DRIVER(function, ...) \
  ::graphlease::cuda::Check(     \
      ::graphlease::cuda::driver().function##_fn(__VA_ARGS__), #function)

#define GRAPHLEASE_DRIVER_FUNCTIONS(X) \
  X(cuCtxGetCurrent)                   \
  X(cuCtxSetCurrent)                   \
  X(cuCtxGetId)                        \
  X(cuCtxGetDevice)                    \
  X(cuStreamGetCtx)                    \
  X(cuDevicePrimaryCtxGetState)        \
  X(cuDevicePrimaryCtxRetain)          \
  X(cuDevicePrimaryCtxRelease)         \
  X(cuDeviceGetDevResource)            \
  X(cuDevResourceGenerateDesc)         \
  X(cuGreenCtxCreate)                  \
  X(cuGreenCtxGetDevResource)          \
  X(cuGreenCtxStreamCreate)            \
  X(cuStreamGetGreenCtx)               \
  X(cuDeviceGetAttribute)              \
  X(cuDeviceTotalMem)                  \
  X(cuMemGetAllocationGranularity)     \
  X(cuMemAddressReserve)               \
  X(cuMemAddressFree)                  \
  X(cuMemCreate)                       \
  X(cuMemRelease)                      \
  X(cuMemMap)                          \
  X(cuMemUnmap)                        \
  X(cuMemSetAccess)                    \
  X(cuMemsetD32Async)                  \
  X(cuPointerGetAttributes)            \
  X(cuKernelGetFunction)               \
  X(cuFuncGetAttribute)                \
  X(cuFuncSetAttribute)                \
  X(cuLaunchKernelEx)                  \
  X(cuGraphLaunch)                     \
  X(cuGraphExecKernelNodeSetParams)    \
  X(cuGraphExecMemsetNodeSetParams)    \
  X(cuGraphConditionalHandleCreate)    \
  X(cuGraphAddNode)                    \
  X(cuEventRecord)                     \
  X(cuStreamIsCapturing)               \
  X(cuGraphNodeGetType)                \
  X(cuGraphKernelNodeGetParams)        \
  X(cuFuncGetName)                     \
  X(cuFuncGetParamInfo)

namespace graphlease::cuda {

struct Driver {
#define GRAPHLEASE_DECLARE(function) decltype(&(function)) function##_fn;
  GRAPHLEASE_DRIVER_FUNCTIONS(GRAPHLEASE_DECLARE)
#undef GRAPHLEASE_DECLARE
  int device_count;
};

// Starts CUDA and fills the table, once. Thread-safe.
absl::Status LoadDriver();

bool DriverIsLoaded();

// Valid after LoadDriver() has succeeded.
const Driver& driver();

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_DRIVER_H_
