// All that differs between CUDA 12.8 or later and CUDA 13.

#ifndef GRAPHLEASE_SRC_CORE_CUDA_TOOLKIT_H_
#define GRAPHLEASE_SRC_CORE_CUDA_TOOLKIT_H_

#include <cuda.h>
#include <cuda_runtime_api.h>

// GRAPHLEASE_CUDA_MAJOR is text, for messages and for libraries' file names.
#if CUDART_VERSION >= 13000
#define GRAPHLEASE_CUDA_MAJOR "13"
#else
#define GRAPHLEASE_CUDA_MAJOR "12"
// These have CUDA 13's signatures, with edge data.
// NOLINTBEGIN(readability-identifier-naming)
#define cuGraphAddNode cuGraphAddNode_v2
#define cudaGraphAddNode cudaGraphAddNode_v2
#define cudaGraphGetEdges cudaGraphGetEdges_v2
#undef cudaStreamGetCaptureInfo
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3
#define cudaStreamUpdateCaptureDependencies \
  cudaStreamUpdateCaptureDependencies_v2
// NOLINTEND(readability-identifier-naming)
#endif

#endif  // GRAPHLEASE_SRC_CORE_CUDA_TOOLKIT_H_
