#include "tests/core/sim/api/green_contexts.h"

#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/handles.h"

namespace graphlease::sim {

CUresult DevicePrimaryCtxGetState(CUdevice device, unsigned* flags,
                                  int* active) {
  return DriverCall("cuDevicePrimaryCtxGetState", [&] {
    RequireDevice(device);
    const auto& primary = machine().contexts[device];
    *flags = 0;
    *active = primary != nullptr && !primary->destroyed();
  });
}

CUresult DevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return DriverCall("cuDevicePrimaryCtxRetain",
                    [&] { *context = ContextHandle(device); });
}

CUresult DevicePrimaryCtxRelease(CUdevice /*device*/) {
  return DriverCall("cuDevicePrimaryCtxRelease", [] {});
}

CUresult DeviceGetDevResource(CUdevice device, CUdevResource* resource,
                              CUdevResourceType type) {
  return DriverCall("cuDeviceGetDevResource", [&] {
    RequireDevice(device);
    resource->type = type;
  });
}

CUresult DevResourceGenerateDesc(CUdevResourceDesc* description,
                                 CUdevResource* resources, unsigned count) {
  return DriverCall("cuDevResourceGenerateDesc", [&] {
    Require(count == 1 && resources->type == CU_DEV_RESOURCE_TYPE_SM);
    *description = NewHandle<CUdevResourceDesc>();
  });
}

CUresult GreenCtxCreate(CUgreenCtx* context, CUdevResourceDesc description,
                        CUdevice /*device*/, unsigned flags) {
  return DriverCall("cuGreenCtxCreate", [&] {
    Require(description != nullptr && flags == CU_GREEN_CTX_DEFAULT_STREAM);
    *context = NewHandle<CUgreenCtx>();
  });
}

CUresult GreenCtxGetDevResource(CUgreenCtx /*context*/, CUdevResource* resource,
                                CUdevResourceType type) {
  return DriverCall("cuGreenCtxGetDevResource", [&] { resource->type = type; });
}

CUresult GreenCtxStreamCreate(CUstream* stream, CUgreenCtx context,
                              unsigned flags, int priority) {
  return DriverCall("cuGreenCtxStreamCreate", [&] {
    Require(context != nullptr && flags == CU_STREAM_NON_BLOCKING);
    *stream = NewStream(Stream::Kind::kNonBlocking);
    FindStream(*stream)->priority = priority;
    FindStream(*stream)->green = true;
  });
}

// No test leases a green context's stream.
CUresult StreamGetGreenCtx(CUstream stream, CUgreenCtx* context) {
  return DriverCall("cuStreamGetGreenCtx", [&] {
    Require(!FindStream(stream)->green, cudaErrorNotSupported);
    *context = nullptr;
  });
}

}  // namespace graphlease::sim
