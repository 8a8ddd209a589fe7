// Green contexts. Their streams belong to the primary context, but a wait for
// the whole device overlooks their captures.

#ifndef GRAPHLEASE_TESTS_CORE_SIM_API_GREEN_CONTEXTS_H_
#define GRAPHLEASE_TESTS_CORE_SIM_API_GREEN_CONTEXTS_H_

#include <cuda.h>

namespace graphlease::sim {

CUresult DevicePrimaryCtxGetState(CUdevice device, unsigned* flags,
                                  int* active);
CUresult DevicePrimaryCtxRetain(CUcontext* context, CUdevice device);
CUresult DevicePrimaryCtxRelease(CUdevice device);
CUresult DeviceGetDevResource(CUdevice device, CUdevResource* resource,
                              CUdevResourceType type);
CUresult DevResourceGenerateDesc(CUdevResourceDesc* description,
                                 CUdevResource* resources, unsigned count);
CUresult GreenCtxCreate(CUgreenCtx* context, CUdevResourceDesc description,
                        CUdevice device, unsigned flags);
CUresult GreenCtxGetDevResource(CUgreenCtx context, CUdevResource* resource,
                                CUdevResourceType type);
CUresult GreenCtxStreamCreate(CUstream* stream, CUgreenCtx context,
                              unsigned flags, int priority);
CUresult StreamGetGreenCtx(CUstream stream, CUgreenCtx* context);

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_API_GREEN_CONTEXTS_H_
