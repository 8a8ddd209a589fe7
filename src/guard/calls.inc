// The calls that the guard sees. Each has its name, the suffix of its twin for
// per-thread default streams, its parameters, its arguments, and the fields of
// its GuardedCall. src/guard/CMakeLists.txt reads the names from this file.

// Kernels. `<<<...>>>` is the first.
RUNTIME_ON_STREAM(__cudaLaunchKernel, ptsz, (cudaKernel_t f, dim3 grid,
    dim3 block, void** values, size_t shared, cudaStream_t s), (f, grid, block,
    values, shared, s), kLaunch, s)
RUNTIME_ON_STREAM(cudaLaunchKernel, ptsz, (const void* f, dim3 grid, dim3 block,
    void** values, size_t shared, cudaStream_t s), (f, grid, block, values,
    shared, s), kLaunch, s)
RUNTIME_ON_STREAM(cudaLaunchCooperativeKernel, ptsz, (const void* f, dim3 grid,
    dim3 block, void** values, size_t shared, cudaStream_t s), (f, grid, block,
    values, shared, s), kLaunch, s)
RUNTIME_ON_STREAM(cudaLaunchKernelExC, ptsz, (const cudaLaunchConfig_t* config,
    const void* f, void** values), (config, f, values), kLaunch,
    config == nullptr ? nullptr : config->stream)
RUNTIME_ON_STREAM(cudaLaunchHostFunc, ptsz, (cudaStream_t s, cudaHostFn_t f,
    void* data), (s, f, data), kHostFunction, s)
RUNTIME_ON_STREAM(cudaStreamAddCallback, ptsz, (cudaStream_t s,
    cudaStreamCallback_t f, void* data, unsigned flags), (s, f, data, flags),
    kHostFunction, s)
RUNTIME_ON_STREAM(cudaGraphLaunch, ptsz, (cudaGraphExec_t graph,
    cudaStream_t s), (graph, s), kUncapturable, s)

// Copies and fills on a stream.
RUNTIME_ON_STREAM(cudaMemcpyAsync, ptsz, (void* to, const void* from, size_t n,
    cudaMemcpyKind kind, cudaStream_t s), (to, from, n, kind, s), kCopy, s,
    nullptr, to, from, n)
RUNTIME_ON_STREAM(cudaMemcpy2DAsync, ptsz, (void* to, size_t to_pitch,
    const void* from, size_t from_pitch, size_t w, size_t h,
    cudaMemcpyKind kind, cudaStream_t s), (to, to_pitch, from, from_pitch, w, h,
    kind, s), kCopy, s, nullptr, to, from)
RUNTIME_ON_STREAM(cudaMemcpy3DAsync, ptsz, (const cudaMemcpy3DParms* copy,
    cudaStream_t s), (copy, s), kCopy, s)
RUNTIME(cudaMemcpyPeerAsync, (void* to, int to_device, const void* from,
    int from_device, size_t n, cudaStream_t s), (to, to_device, from,
    from_device, n, s), kUncapturable, s == nullptr ? cudaStreamLegacy : s)
RUNTIME_ON_STREAM(cudaMemcpy3DPeerAsync, ptsz,
    (const cudaMemcpy3DPeerParms* copy, cudaStream_t s), (copy, s),
    kUncapturable, s)
RUNTIME_ON_STREAM(cudaMemcpyToSymbolAsync, ptsz, (const void* to,
    const void* from, size_t n, size_t at, cudaMemcpyKind kind, cudaStream_t s),
    (to, from, n, at, kind, s), kCopy, s, nullptr, nullptr, from)
RUNTIME_ON_STREAM(cudaMemcpyFromSymbolAsync, ptsz, (void* to, const void* from,
    size_t n, size_t at, cudaMemcpyKind kind, cudaStream_t s), (to, from, n, at,
    kind, s), kCopy, s, nullptr, to)
RUNTIME_ON_STREAM(cudaMemcpy2DToArrayAsync, ptsz, (cudaArray_t to, size_t x,
    size_t y, const void* from, size_t pitch, size_t w, size_t h,
    cudaMemcpyKind kind, cudaStream_t s), (to, x, y, from, pitch, w, h, kind,
    s), kCopy, s, nullptr, nullptr, from)
RUNTIME_ON_STREAM(cudaMemcpy2DFromArrayAsync, ptsz, (void* to, size_t pitch,
    cudaArray_const_t from, size_t x, size_t y, size_t w, size_t h,
    cudaMemcpyKind kind, cudaStream_t s), (to, pitch, from, x, y, w, h, kind,
    s), kCopy, s, nullptr, to)
RUNTIME_ON_STREAM(cudaMemsetAsync, ptsz, (void* to, int value, size_t n,
    cudaStream_t s), (to, value, n, s), kLaunch, s, nullptr, to, nullptr, n,
    value)
RUNTIME_ON_STREAM(cudaMemset2DAsync, ptsz, (void* to, size_t pitch, int value,
    size_t w, size_t h, cudaStream_t s), (to, pitch, value, w, h, s), kLaunch,
    s)
RUNTIME_ON_STREAM(cudaMemset3DAsync, ptsz, (cudaPitchedPtr to, int value,
    cudaExtent extent, cudaStream_t s), (to, value, extent, s), kLaunch, s)
#if CUDART_VERSION < 13000
RUNTIME_ON_STREAM(cudaMemPrefetchAsync, ptsz, (const void* memory, size_t n,
    int device, cudaStream_t s), (memory, n, device, s), kUseStream, s)
#else
RUNTIME_ON_STREAM(cudaMemPrefetchAsync, ptsz, (const void* memory, size_t n,
    cudaMemLocation where, unsigned flags, cudaStream_t s), (memory, n, where,
    flags, s), kUseStream, s)
#endif

// Copies and fills on the default stream.
RUNTIME_ON_STREAM(cudaMemcpy, ptds, (void* to, const void* from, size_t n,
    cudaMemcpyKind kind), (to, from, n, kind), kUncapturable, nullptr, nullptr,
    to, from, n)
RUNTIME_ON_STREAM(cudaMemcpy2D, ptds, (void* to, size_t to_pitch,
    const void* from, size_t from_pitch, size_t w, size_t h,
    cudaMemcpyKind kind), (to, to_pitch, from, from_pitch, w, h, kind),
    kUncapturable)
RUNTIME_ON_STREAM(cudaMemcpy3D, ptds, (const cudaMemcpy3DParms* copy), (copy),
    kUncapturable)
RUNTIME(cudaMemcpyPeer, (void* to, int to_device, const void* from,
    int from_device, size_t n), (to, to_device, from, from_device, n),
    kUncapturable, cudaStreamLegacy)
RUNTIME_ON_STREAM(cudaMemcpyToSymbol, ptds, (const void* to, const void* from,
    size_t n, size_t at, cudaMemcpyKind kind), (to, from, n, at, kind),
    kUncapturable)
RUNTIME_ON_STREAM(cudaMemcpyFromSymbol, ptds, (void* to, const void* from,
    size_t n, size_t at, cudaMemcpyKind kind), (to, from, n, at, kind),
    kUncapturable)
RUNTIME_ON_STREAM(cudaMemcpy2DToArray, ptds, (cudaArray_t to, size_t x,
    size_t y, const void* from, size_t pitch, size_t w, size_t h,
    cudaMemcpyKind kind), (to, x, y, from, pitch, w, h, kind), kUncapturable)
RUNTIME_ON_STREAM(cudaMemcpy2DFromArray, ptds, (void* to, size_t pitch,
    cudaArray_const_t from, size_t x, size_t y, size_t w, size_t h,
    cudaMemcpyKind kind), (to, pitch, from, x, y, w, h, kind), kUncapturable)
RUNTIME_ON_STREAM(cudaMemset, ptds, (void* to, int value, size_t n), (to, value,
    n), kUncapturable, nullptr, nullptr, to, nullptr, n, value)
RUNTIME_ON_STREAM(cudaMemset2D, ptds, (void* to, size_t pitch, int value,
    size_t w, size_t h), (to, pitch, value, w, h), kUncapturable)
RUNTIME_ON_STREAM(cudaMemset3D, ptds, (cudaPitchedPtr to, int value,
    cudaExtent extent), (to, value, extent), kUncapturable)
RUNTIME_ON_STREAM(cudaMemcpy3DPeer, ptds, (const cudaMemcpy3DPeerParms* copy),
    (copy), kUncapturable)

// Waits and events.
RUNTIME(cudaDeviceSynchronize, (), (), kWaitForDevice)
RUNTIME_ON_STREAM(cudaStreamSynchronize, ptsz, (cudaStream_t s), (s),
    kUseStream, s)
RUNTIME_ON_STREAM(cudaStreamQuery, ptsz, (cudaStream_t s), (s), kUseStream, s)
RUNTIME_ON_STREAM(cudaStreamGetId, ptsz, (cudaStream_t s,
    unsigned long long* id), (s, id), kUseStream, s)
RUNTIME_ON_STREAM(cudaStreamBeginCapture, ptsz, (cudaStream_t s,
    cudaStreamCaptureMode mode), (s, mode), kUseStream, s)
RUNTIME_ON_STREAM(cudaStreamWaitEvent, ptsz, (cudaStream_t s, cudaEvent_t e,
    unsigned flags), (s, e, flags), flags == 0 ? kStreamWaitEvent : kLaunch, s,
    e)
RUNTIME_ON_STREAM(cudaEventRecord, ptsz, (cudaEvent_t e, cudaStream_t s), (e,
    s), kRecordEvent, s, e)
RUNTIME_ON_STREAM(cudaEventRecordWithFlags, ptsz, (cudaEvent_t e,
    cudaStream_t s, unsigned flags), (e, s, flags),
    flags == 0 ? kRecordEvent : kLaunch, s, e)
RUNTIME(cudaEventSynchronize, (cudaEvent_t e), (e), kWaitForEvent, nullptr, e)
RUNTIME(cudaEventQuery, (cudaEvent_t e), (e), kWaitForEvent, nullptr, e)
RUNTIME(cudaEventElapsedTime, (float* time, cudaEvent_t start, cudaEvent_t e),
    (time, start, e), kTimeEvents, nullptr, e, nullptr, start)
RUNTIME(cudaEventDestroy, (cudaEvent_t e), (e), kDestroyEvent, nullptr, e)

// Memory.
RUNTIME_ON_STREAM(cudaMallocAsync, ptsz, (void** result, size_t n,
    cudaStream_t s), (result, n, s), kAllocateAsync, s, nullptr,
    static_cast<void*>(result), nullptr, n)
RUNTIME_ON_STREAM(cudaMallocFromPoolAsync, ptsz, (void** result, size_t n,
    cudaMemPool_t pool, cudaStream_t s), (result, n, pool, s), kAllocateAsync,
    s, nullptr, static_cast<void*>(result), nullptr, n)
RUNTIME_ON_STREAM(cudaFreeAsync, ptsz, (void* memory, cudaStream_t s), (memory,
    s), kFreeAsync, s, nullptr, memory)
RUNTIME(cudaMalloc, (void** result, size_t n), (result, n), kAllocate,
    nullptr, nullptr, static_cast<void*>(result))
RUNTIME(cudaMallocManaged, (void** result, size_t n, unsigned flags), (result,
    n, flags), kAllocate,
    nullptr, nullptr, static_cast<void*>(result))
RUNTIME(cudaMallocPitch, (void** result, size_t* pitch, size_t w, size_t h),
    (result, pitch, w, h), kAllocate,
    nullptr, nullptr, static_cast<void*>(result))
RUNTIME(cudaMalloc3D, (cudaPitchedPtr* result, cudaExtent extent), (result,
    extent), kAllocate)
RUNTIME(cudaMallocArray, (cudaArray_t* result,
    const cudaChannelFormatDesc* format, size_t w, size_t h, unsigned flags),
    (result, format, w, h, flags), kAllocate)
RUNTIME(cudaMallocHost, (void** result, size_t n), (result, n), kAllocate,
    nullptr, nullptr, static_cast<void*>(result))
RUNTIME(cudaHostAlloc, (void** result, size_t n, unsigned flags), (result, n,
    flags), kAllocate,
    nullptr, nullptr, static_cast<void*>(result))
RUNTIME(cudaHostRegister, (void* memory, size_t n, unsigned flags), (memory, n,
    flags), kAllocate)
RUNTIME(cudaFree, (void* memory), (memory), kFree, nullptr, nullptr, memory)
RUNTIME(cudaFreeArray, (cudaArray_t array), (array), kFree)
RUNTIME(cudaFreeHost, (void* memory), (memory), kFree, nullptr, nullptr, memory)
RUNTIME(cudaHostUnregister, (void* memory), (memory), kFree)

// The driver API, by the names that cuda.h gives the linker.
DRIVER_ON_STREAM(cuLaunchKernel, ptsz, (CUfunction f, unsigned gx, unsigned gy,
    unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
    cudaStream_t s, void** values, void** extra), (f, gx, gy, gz, bx, by, bz,
    shared, s, values, extra), kLaunch, s)
DRIVER_ON_STREAM(cuLaunchCooperativeKernel, ptsz, (CUfunction f, unsigned gx,
    unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
    unsigned shared, cudaStream_t s, void** values), (f, gx, gy, gz, bx, by, bz,
    shared, s, values), kLaunch, s)
DRIVER_ON_STREAM(cuLaunchKernelEx, ptsz, (const CUlaunchConfig* config,
    CUfunction f, void** values, void** extra), (config, f, values, extra),
    kLaunch, config == nullptr ? nullptr : config->hStream)
DRIVER_ON_STREAM(cuLaunchHostFunc, ptsz, (cudaStream_t s, CUhostFn f,
    void* data), (s, f, data), kHostFunction, s)
DRIVER_ON_STREAM(cuGraphLaunch, ptsz, (CUgraphExec graph, cudaStream_t s),
    (graph, s), kUncapturable, s)
DRIVER_ON_STREAM(cuMemcpyAsync, ptsz, (CUdeviceptr to, CUdeviceptr from,
    size_t n, cudaStream_t s), (to, from, n, s), kCopy, s, nullptr,
    reinterpret_cast<void*>(to), reinterpret_cast<void*>(from))
DRIVER_ON_STREAM(cuMemcpyHtoDAsync_v2, ptsz, (CUdeviceptr to, const void* from,
    size_t n, cudaStream_t s), (to, from, n, s), kCopy, s, nullptr, nullptr,
    from)
DRIVER_ON_STREAM(cuMemcpyDtoHAsync_v2, ptsz, (void* to, CUdeviceptr from,
    size_t n, cudaStream_t s), (to, from, n, s), kCopy, s, nullptr, to)
DRIVER_ON_STREAM(cuMemcpyDtoDAsync_v2, ptsz, (CUdeviceptr to, CUdeviceptr from,
    size_t n, cudaStream_t s), (to, from, n, s), kCopy, s)
DRIVER_ON_STREAM(cuMemsetD8Async, ptsz, (CUdeviceptr to, unsigned char value,
    size_t n, cudaStream_t s), (to, value, n, s), kLaunch, s)
DRIVER_ON_STREAM(cuMemsetD32Async, ptsz, (CUdeviceptr to, unsigned value,
    size_t n, cudaStream_t s), (to, value, n, s), kLaunch, s)
DRIVER_ON_STREAM(cuMemcpy, ptds, (CUdeviceptr to, CUdeviceptr from, size_t n),
    (to, from, n), kUncapturable)
DRIVER_ON_STREAM(cuMemcpyHtoD_v2, ptds, (CUdeviceptr to, const void* from,
    size_t n), (to, from, n), kUncapturable, nullptr, nullptr,
    reinterpret_cast<void*>(to), from, n)
DRIVER_ON_STREAM(cuMemcpyDtoH_v2, ptds, (void* to, CUdeviceptr from, size_t n),
    (to, from, n), kUncapturable)
DRIVER_ON_STREAM(cuMemcpyDtoD_v2, ptds, (CUdeviceptr to, CUdeviceptr from,
    size_t n), (to, from, n), kUncapturable)
DRIVER_ON_STREAM(cuMemsetD8_v2, ptds, (CUdeviceptr to, unsigned char value,
    size_t n), (to, value, n), kUncapturable)
DRIVER_ON_STREAM(cuMemsetD32_v2, ptds, (CUdeviceptr to, unsigned value,
    size_t n), (to, value, n), kUncapturable)
DRIVER(cuCtxSynchronize, (), (), kWaitForDevice)
DRIVER_ON_STREAM(cuStreamSynchronize, ptsz, (cudaStream_t s), (s), kUseStream,
    s)
DRIVER_ON_STREAM(cuStreamQuery, ptsz, (cudaStream_t s), (s), kUseStream, s)
DRIVER_ON_STREAM(cuStreamWaitEvent, ptsz, (cudaStream_t s, cudaEvent_t e,
    unsigned flags), (s, e, flags), flags == 0 ? kStreamWaitEvent : kLaunch, s,
    e)
DRIVER(cuStreamDestroy_v2, (cudaStream_t s), (s), kDestroyStream, s)
DRIVER_ON_STREAM(cuEventRecord, ptsz, (cudaEvent_t e, cudaStream_t s), (e, s),
    kRecordEvent, s, e)
DRIVER(cuEventSynchronize, (cudaEvent_t e), (e), kWaitForEvent, nullptr, e)
DRIVER(cuEventQuery, (cudaEvent_t e), (e), kWaitForEvent, nullptr, e)
DRIVER(cuEventElapsedTime_v2, (float* time, cudaEvent_t start, cudaEvent_t e),
    (time, start, e), kTimeEvents, nullptr, e, nullptr, start)
DRIVER(cuEventDestroy_v2, (cudaEvent_t e), (e), kDestroyEvent, nullptr, e)
DRIVER_ON_STREAM(cuMemAllocAsync, ptsz, (CUdeviceptr* result, size_t n,
    cudaStream_t s), (result, n, s), kAllocateAsync, s, nullptr, result,
    nullptr, n)
DRIVER_ON_STREAM(cuMemFreeAsync, ptsz, (CUdeviceptr memory, cudaStream_t s),
    (memory, s), kFreeAsync, s, nullptr, reinterpret_cast<void*>(memory))
DRIVER(cuMemAlloc_v2, (CUdeviceptr* result, size_t n), (result, n), kAllocate,
    nullptr, nullptr, static_cast<void*>(result))
DRIVER(cuMemFree_v2, (CUdeviceptr memory), (memory), kFree, nullptr, nullptr,
    reinterpret_cast<void*>(memory))
DRIVER(cuMemFreeHost, (void* memory), (memory), kFree)
DRIVER(cuMemUnmap, (CUdeviceptr memory, size_t n), (memory, n), kFree)
DRIVER(cuCtxSynchronize_v2, (CUcontext context), (context), kWaitForDevice)
DRIVER_ON_STREAM(cuEventRecordWithFlags, ptsz, (cudaEvent_t e, cudaStream_t s,
    unsigned flags), (e, s, flags), flags == 0 ? kRecordEvent : kLaunch, s, e)
DRIVER_ON_STREAM(cuMemsetD16Async, ptsz, (CUdeviceptr to, unsigned short value,
    size_t n, cudaStream_t s), (to, value, n, s), kLaunch, s)
DRIVER_ON_STREAM(cuMemsetD16_v2, ptds, (CUdeviceptr to, unsigned short value,
    size_t n), (to, value, n), kUncapturable)
DRIVER_ON_STREAM(cuMemcpy2D_v2, ptds, (const CUDA_MEMCPY2D* copy), (copy),
    kUncapturable)
DRIVER_ON_STREAM(cuMemcpy2DAsync_v2, ptsz, (const CUDA_MEMCPY2D* copy,
    cudaStream_t s), (copy, s), kCopy, s)
DRIVER_ON_STREAM(cuMemcpy3D_v2, ptds, (const CUDA_MEMCPY3D* copy), (copy),
    kUncapturable)
DRIVER_ON_STREAM(cuMemcpy3DAsync_v2, ptsz, (const CUDA_MEMCPY3D* copy,
    cudaStream_t s), (copy, s), kCopy, s)
DRIVER_ON_STREAM(cuMemcpy2DUnaligned_v2, ptds, (const CUDA_MEMCPY2D* copy),
    (copy), kUncapturable)
DRIVER_ON_STREAM(cuMemcpyPeer, ptds, (CUdeviceptr to, CUcontext to_context,
    CUdeviceptr from, CUcontext from_context, size_t n), (to, to_context, from,
    from_context, n), kUncapturable)
DRIVER_ON_STREAM(cuMemcpyPeerAsync, ptsz, (CUdeviceptr to, CUcontext to_context,
    CUdeviceptr from, CUcontext from_context, size_t n, cudaStream_t s), (to,
    to_context, from, from_context, n, s), kUncapturable, s)
DRIVER_ON_STREAM(cuMemcpy3DPeer, ptds, (const CUDA_MEMCPY3D_PEER* copy), (copy),
    kUncapturable)
DRIVER_ON_STREAM(cuMemcpy3DPeerAsync, ptsz, (const CUDA_MEMCPY3D_PEER* copy,
    cudaStream_t s), (copy, s), kUncapturable, s)
DRIVER_ON_STREAM(cuMemsetD2D8_v2, ptds, (CUdeviceptr to, size_t pitch,
    unsigned char value, size_t w, size_t h), (to, pitch, value, w, h),
    kUncapturable)
DRIVER_ON_STREAM(cuMemsetD2D8Async, ptsz, (CUdeviceptr to, size_t pitch,
    unsigned char value, size_t w, size_t h, cudaStream_t s), (to, pitch, value,
    w, h, s), kLaunch, s)
DRIVER_ON_STREAM(cuMemsetD2D16_v2, ptds, (CUdeviceptr to, size_t pitch,
    unsigned short value, size_t w, size_t h), (to, pitch, value, w, h),
    kUncapturable)
DRIVER_ON_STREAM(cuMemsetD2D16Async, ptsz, (CUdeviceptr to, size_t pitch,
    unsigned short value, size_t w, size_t h, cudaStream_t s), (to, pitch,
    value, w, h, s), kLaunch, s)
DRIVER_ON_STREAM(cuMemsetD2D32_v2, ptds, (CUdeviceptr to, size_t pitch,
    unsigned value, size_t w, size_t h), (to, pitch, value, w, h),
    kUncapturable)
DRIVER_ON_STREAM(cuMemsetD2D32Async, ptsz, (CUdeviceptr to, size_t pitch,
    unsigned value, size_t w, size_t h, cudaStream_t s), (to, pitch, value, w,
    h, s), kLaunch, s)
DRIVER_ON_STREAM(cuStreamWriteValue32_v2, ptsz, (cudaStream_t s, CUdeviceptr at,
    cuuint32_t value, unsigned flags), (s, at, value, flags), kUncapturable, s)
DRIVER_ON_STREAM(cuStreamWriteValue64_v2, ptsz, (cudaStream_t s, CUdeviceptr at,
    cuuint64_t value, unsigned flags), (s, at, value, flags), kUncapturable, s)
DRIVER_ON_STREAM(cuStreamWaitValue32_v2, ptsz, (cudaStream_t s, CUdeviceptr at,
    cuuint32_t value, unsigned flags), (s, at, value, flags), kUncapturable, s)
DRIVER_ON_STREAM(cuStreamWaitValue64_v2, ptsz, (cudaStream_t s, CUdeviceptr at,
    cuuint64_t value, unsigned flags), (s, at, value, flags), kUncapturable, s)
DRIVER_ON_STREAM(cuStreamBatchMemOp_v2, ptsz, (cudaStream_t s, unsigned n,
    CUstreamBatchMemOpParams* operations, unsigned flags), (s, n, operations,
    flags), kUncapturable, s)
DRIVER_ON_STREAM(cuStreamAddCallback, ptsz, (cudaStream_t s, CUstreamCallback f,
    void* data, unsigned flags), (s, f, data, flags), kHostFunction, s)
DRIVER_ON_STREAM(cuMemAllocFromPoolAsync, ptsz, (CUdeviceptr* result, size_t n,
    CUmemoryPool pool, cudaStream_t s), (result, n, pool, s), kAllocateAsync, s,
    nullptr, result, nullptr, n)
DRIVER(cuMemAllocPitch_v2, (CUdeviceptr* result, size_t* pitch, size_t w,
    size_t h, unsigned size), (result, pitch, w, h, size), kAllocate, nullptr,
    nullptr, static_cast<void*>(result))
DRIVER(cuMemAllocManaged, (CUdeviceptr* result, size_t n, unsigned flags),
    (result, n, flags), kAllocate, nullptr, nullptr, static_cast<void*>(result))
DRIVER(cuMemAllocHost_v2, (void** result, size_t n), (result, n), kAllocate,
    nullptr, nullptr, static_cast<void*>(result))
DRIVER(cuMemHostAlloc, (void** result, size_t n, unsigned flags), (result, n,
    flags), kAllocate, nullptr, nullptr, static_cast<void*>(result))
DRIVER(cuMemHostRegister_v2, (void* memory, size_t n, unsigned flags), (memory,
    n, flags), kAllocate)
DRIVER(cuMemHostUnregister, (void* memory), (memory), kFree)
#if CUDART_VERSION >= 13000
RUNTIME_ON_STREAM(cudaMemcpyBatchAsync, ptsz, (void* const* to,
    const void* const* from, const size_t* sizes, size_t n,
    cudaMemcpyAttributes* attributes, size_t* indices, size_t kinds,
    cudaStream_t s), (to, from, sizes, n, attributes, indices, kinds, s),
    kUncapturable, s)
#else
RUNTIME_ON_STREAM(cudaMemcpyBatchAsync, ptsz, (void** to, void** from,
    size_t* sizes, size_t n, cudaMemcpyAttributes* attributes, size_t* indices,
    size_t kinds, size_t* failed, cudaStream_t s), (to, from, sizes, n,
    attributes, indices, kinds, failed, s), kUncapturable, s)
#endif
