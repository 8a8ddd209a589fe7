// The driver API, which is reached only through its entry points.

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "tests/core/sim/api/driver_twins.h"
#include "tests/core/sim/api/green_contexts.h"
#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/handles.h"
#include "tests/core/sim/machine/queue.h"

namespace graphlease::sim {
namespace {

// A null handle stands for the current context, which the driver never starts.
const Context& FindContext(CUcontext handle) {
  const size_t index =
      handle == nullptr ? this_thread().context : ContextIndex(handle);
  Require(index != ThreadState::kNoContext, cudaErrorDeviceUninitialized);
  const Context& context = *machine().contexts[index];
  Require(!context.destroyed(), cudaErrorContextIsDestroyed);
  return context;
}

std::shared_ptr<const Backing> FindBacking(
    CUmemGenericAllocationHandle handle) {
  const auto found = machine().backings.find(handle);
  if (found == machine().backings.end()) {
    FailWithFault("was given released memory");
  }
  return found->second;
}

int DeviceAt(const CUmemLocation& location) {
  Require(location.type == CU_MEM_LOCATION_TYPE_DEVICE);
  RequireDevice(location.id);
  return location.id;
}

CUresult CtxGetCurrent(CUcontext* context) {
  return DriverCall("cuCtxGetCurrent", [&] {
    const size_t index = this_thread().context;
    *context =
        index == ThreadState::kNoContext ? nullptr : ContextHandle(index);
  });
}

CUresult CtxSetCurrent(CUcontext context) {
  return DriverCall("cuCtxSetCurrent", [&] {
    this_thread().context =
        context == nullptr ? ThreadState::kNoContext : ContextIndex(context);
  });
}

CUresult CtxGetId(CUcontext context, unsigned long long* id) {
  return DriverCall("cuCtxGetId", [&] { *id = FindContext(context).id; });
}

CUresult CtxGetDeviceV2(CUdevice* device, CUcontext context) {
  return DriverCall("cuCtxGetDevice",
                    [&] { *device = FindContext(context).device; });
}

CUresult CtxGetDevice(CUdevice* device) {
  return CtxGetDeviceV2(device, nullptr);
}

CUresult StreamGetCtx(CUstream stream, CUcontext* context) {
  return DriverCall("cuStreamGetCtx", [&] {
    if (stream == nullptr || stream == cudaStreamLegacy ||
        stream == cudaStreamPerThread) {
      *context = HandleOf(FindContext(nullptr));
    } else {
      *context = HandleOf(*FindStreamOfAnyContext(stream)->context);
    }
  });
}

CUresult StreamGetCtxV2(CUstream stream, CUcontext* context,
                        CUgreenCtx* green_context) {
  if (green_context != nullptr) *green_context = nullptr;
  return StreamGetCtx(stream, context);
}

CUresult DeviceGetAttribute(int* value, CUdevice_attribute attribute,
                            CUdevice device) {
  return DriverCall("cuDeviceGetAttribute", [&] {
    RequireDevice(device);
    if (attribute != CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED &&
        attribute != CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) {
      FailWithFault("was asked for an attribute that is not simulated");
    }
    *value = machine().fractional ? 0 : 1;
  });
}

CUresult DeviceTotalMem(size_t* bytes, CUdevice device) {
  return DriverCall("cuDeviceTotalMem", [&] {
    RequireDevice(device);
    *bytes = kDeviceBytes;
  });
}

CUresult MemGetAllocationGranularity(size_t* bytes,
                                     const CUmemAllocationProp* properties,
                                     CUmemAllocationGranularity_flags) {
  return DriverCall("cuMemGetAllocationGranularity", [&] {
    DeviceAt(properties->location);
    *bytes = kGranuleBytes;
  });
}

CUresult MemAddressReserve(CUdeviceptr* begin, size_t bytes, size_t alignment,
                           CUdeviceptr /*hint*/, unsigned long long /*flags*/) {
  return DriverCall("cuMemAddressReserve", [&] {
    Require(!machine().fractional, cudaErrorNotSupported);
    *begin = machine().memory.Reserve(bytes, alignment);
  });
}

CUresult MemAddressFree(CUdeviceptr begin, size_t bytes) {
  return DriverCall("cuMemAddressFree",
                    [&] { machine().memory.Unreserve(begin, bytes); });
}

CUresult MemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                   const CUmemAllocationProp* properties,
                   unsigned long long /*flags*/) {
  return DriverCall("cuMemCreate", [&] {
    Require(bytes > 0 && bytes % kGranuleBytes == 0 &&
            properties->type == CU_MEM_ALLOCATION_TYPE_PINNED);
    const auto backing =
        machine().memory.Commit(DeviceAt(properties->location), bytes);
    *handle = ++machine().last_id;
    machine().backings[*handle] = backing;
  });
}

CUresult MemRelease(CUmemGenericAllocationHandle handle) {
  return DriverCall("cuMemRelease", [&] {
    FindBacking(handle);
    machine().backings.erase(handle);
  });
}

CUresult MemMap(CUdeviceptr begin, size_t bytes, size_t offset,
                CUmemGenericAllocationHandle handle,
                unsigned long long /*flags*/) {
  return DriverCall("cuMemMap", [&] {
    Require(offset == 0, cudaErrorNotSupported);
    machine().memory.Map(begin, bytes, FindBacking(handle));
  });
}

CUresult MemSetAccess(CUdeviceptr begin, size_t bytes,
                      const CUmemAccessDesc* grants, size_t count) {
  return DriverCall("cuMemSetAccess", [&] {
    for (const CUmemAccessDesc& grant : std::span(grants, count)) {
      Require(grant.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
              cudaErrorNotSupported);
      machine().memory.GrantAccess(begin, bytes, DeviceAt(grant.location));
    }
  });
}

CUresult MemUnmap(CUdeviceptr begin, size_t bytes) {
  return DriverCall("cuMemUnmap", [&] {
    const uintptr_t reservation = machine().memory.ReservationOf(begin);
    Require(reservation != 0);
    // A buffer that starts lower in the range may reach into this part.
    if (const auto user = PendingUserOf(reservation, begin + bytes)) {
      FailWithFault("unmapped memory under pending work: " + *user);
    }
    machine().memory.Unmap(begin, bytes);
  });
}

CUresult MemsetD32Async(CUdeviceptr to, unsigned int value, size_t count,
                        CUstream stream) {
  return DriverCall("cuMemsetD32Async", [&] {
    FindContext(nullptr);
    const std::shared_ptr<Stream> on = FindStream(stream);
    if (count == 0) return;
    Submit(on, [&]() -> Action {
      return MakeFillAction(PointerTo(to), value, sizeof(value), count);
    });
  });
}

uint64_t AttributeOf(CUdeviceptr address, CUpointer_attribute attribute) {
  const Region* region = machine().memory.Find(address);
  if (region == nullptr) return 0;
  if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID) return region->backing->id;
  if (attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED) return 0;
  if (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER)
    return region->backing->device == Backing::kPinned ? address : 0;
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) return address;
  if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) return region->begin;
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
    return region->backing->device == Backing::kPinned ? CU_MEMORYTYPE_HOST
                                                       : CU_MEMORYTYPE_DEVICE;
  }
  Require(attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE, cudaErrorNotSupported);
  return region->bytes;
}

CUresult PointerGetAttributes(unsigned int count,
                              const CUpointer_attribute* attributes,
                              void* const* values, CUdeviceptr address) {
  return DriverCall("cuPointerGetAttributes", [&] {
    for (unsigned int i = 0; i < count; ++i) {
      const uint64_t value = AttributeOf(address, attributes[i]);
      const bool is_narrow =
          attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ||
          attributes[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED;
      std::memcpy(values[i], &value,
                  is_narrow ? sizeof(unsigned) : sizeof(value));
    }
  });
}

const KernelDefinition& DefinitionOf(CUfunction function) {
  return *reinterpret_cast<const KernelDefinition*>(function);
}

CUresult GraphKernelNodeGetParams(CUgraphNode node,
                                  CUDA_KERNEL_NODE_PARAMS* parameters) {
  return DriverCall("cuGraphKernelNodeGetParams", [&] {
    KernelAction& launch = ActionOf<KernelAction>(node);
    launch.argument_pointers.clear();
    for (auto& argument : launch.arguments)
      launch.argument_pointers.push_back(argument.data());
    *parameters = {reinterpret_cast<CUfunction>(
                       const_cast<KernelDefinition*>(launch.kernel)),
                   launch.grid.x,
                   launch.grid.y,
                   launch.grid.z,
                   launch.block.x,
                   launch.block.y,
                   launch.block.z,
                   static_cast<unsigned int>(launch.shared_bytes),
                   launch.argument_pointers.data()};
  });
}

CUresult FuncGetName(const char** name, CUfunction function) {
  return DriverCall("cuFuncGetName",
                    [&] { *name = DefinitionOf(function).name.c_str(); });
}

CUresult FuncGetParamInfo(CUfunction function, size_t index, size_t* /*offset*/,
                          size_t* bytes) {
  return DriverCall("cuFuncGetParamInfo", [&] {
    Require(index < DefinitionOf(function).parameters.size());
    *bytes = DefinitionOf(function).parameters[index].bytes;
  });
}

struct EntryPoint {
  template <typename Function>
  EntryPoint(std::string_view symbol, Function* function,
             unsigned int first_version = 0)
      : name(symbol),
        address(reinterpret_cast<void*>(function)),
        since(first_version) {}

  std::string_view name;
  void* address;
  unsigned int since;
};

void* FindEntryPoint(std::string_view name, unsigned int version) {
  // Newer versions of a call come first.
  const std::array entry_points = {
      EntryPoint("cuCtxGetCurrent", CtxGetCurrent),
      EntryPoint("cuCtxSetCurrent", CtxSetCurrent),
      EntryPoint("cuCtxGetId", CtxGetId, 12000),
      EntryPoint("cuCtxGetDevice", CtxGetDeviceV2, 13000),
      EntryPoint("cuCtxGetDevice", CtxGetDevice),
      EntryPoint("cuStreamGetCtx", StreamGetCtxV2, 12050),
      EntryPoint("cuStreamGetCtx", StreamGetCtx),
      EntryPoint("cuDevicePrimaryCtxGetState", DevicePrimaryCtxGetState),
      EntryPoint("cuDevicePrimaryCtxRetain", DevicePrimaryCtxRetain),
      EntryPoint("cuDevicePrimaryCtxRelease", DevicePrimaryCtxRelease),
      EntryPoint("cuDeviceGetDevResource", DeviceGetDevResource),
      EntryPoint("cuDevResourceGenerateDesc", DevResourceGenerateDesc),
      EntryPoint("cuGreenCtxCreate", GreenCtxCreate),
      EntryPoint("cuGreenCtxGetDevResource", GreenCtxGetDevResource),
      EntryPoint("cuGreenCtxStreamCreate", GreenCtxStreamCreate, 12050),
      EntryPoint("cuStreamGetGreenCtx", StreamGetGreenCtx),
      EntryPoint("cuDeviceGetAttribute", DeviceGetAttribute),
      EntryPoint("cuDeviceTotalMem", DeviceTotalMem),
      EntryPoint("cuMemGetAllocationGranularity", MemGetAllocationGranularity),
      EntryPoint("cuMemAddressReserve", MemAddressReserve),
      EntryPoint("cuMemAddressFree", MemAddressFree),
      EntryPoint("cuMemCreate", MemCreate),
      EntryPoint("cuMemRelease", MemRelease),
      EntryPoint("cuMemMap", MemMap),
      EntryPoint("cuMemSetAccess", MemSetAccess),
      EntryPoint("cuMemUnmap", MemUnmap),
      EntryPoint("cuMemsetD32Async", MemsetD32Async),
      EntryPoint("cuPointerGetAttributes", PointerGetAttributes),
      EntryPoint("cuEventRecord", EventRecord),
      EntryPoint("cuFuncGetAttribute", FuncGetAttribute),
      EntryPoint("cuGraphExecKernelNodeSetParams",
                 GraphExecKernelNodeSetParams),
      EntryPoint("cuGraphExecMemsetNodeSetParams",
                 GraphExecMemsetNodeSetParams),
      EntryPoint("cuGraphConditionalHandleCreate", GraphConditionalHandleCreate,
                 12030),
      EntryPoint("cuGraphAddNode", GraphAddNode, 12030),
      EntryPoint("cuFuncSetAttribute", FuncSetAttribute),
      EntryPoint("cuGraphNodeGetType", GraphNodeGetType),
      EntryPoint("cuGraphLaunch", GraphLaunch),
      EntryPoint("cuKernelGetFunction", KernelGetFunction),
      EntryPoint("cuLaunchKernelEx", LaunchKernelEx),
      EntryPoint("cuStreamIsCapturing", StreamIsCapturing),
      EntryPoint("cuGraphKernelNodeGetParams", GraphKernelNodeGetParams),
      EntryPoint("cuFuncGetName", FuncGetName, 12030),
      EntryPoint("cuFuncGetParamInfo", FuncGetParamInfo, 12040),
  };
  for (const EntryPoint& entry : entry_points) {
    if (entry.name == name && entry.since <= version) return entry.address;
  }
  FailWithFault("was asked for " + std::string(name) +
                ", which is not simulated");
}

}  // namespace

extern "C" cudaError_t cudaGetDriverEntryPointByVersion(
    const char* symbol, void** function, unsigned int version,
    unsigned long long /*flags*/, cudaDriverEntryPointQueryResult* result) {
  return RuntimeCall(__func__, [&] {
    *function = FindEntryPoint(symbol, version);
    if (result != nullptr) *result = cudaDriverEntryPointSuccess;
  });
}

}  // namespace graphlease::sim
