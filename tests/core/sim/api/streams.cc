// Streams and their capture.

#include <cuda_runtime_api.h>

#include <memory>
#include <utility>

#include "src/core/cuda/toolkit.h"
#include "tests/core/sim/api/cupti.h"
#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/capture.h"
#include "tests/core/sim/machine/handles.h"
#include "tests/core/sim/machine/queue.h"

namespace graphlease::sim {
namespace {

// The end of all that a wait on the stream covers.
Position WaitablePosition(const std::shared_ptr<Stream>& stream) {
  RequireNotCapturing(*stream);
  RequireUnsafeCallAllowed();
  return stream->kind == Stream::Kind::kLegacy && stream->queue.empty()
             ? Enqueue(stream, {})
             : TailOf(stream);
}

template <typename T, typename Value>
void SetIfWanted(T* out, Value value) {
  if (out != nullptr) *out = value;
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return RuntimeCall(__func__,
                     [&] { *stream = NewStream(Stream::Kind::kBlocking); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream,
                                      unsigned int flags) {
  return RuntimeCall(__func__, [&] {
    Require(flags == cudaStreamDefault || flags == cudaStreamNonBlocking);
    *stream =
        NewStream(flags == cudaStreamDefault ? Stream::Kind::kBlocking
                                             : Stream::Kind::kNonBlocking);
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream,
                                         unsigned int flags, int priority) {
  return RuntimeCall(__func__, [&] {
    *stream =
        NewStream(flags == cudaStreamDefault ? Stream::Kind::kBlocking
                                             : Stream::Kind::kNonBlocking);
    FindStream(*stream)->priority = priority;
  });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return RuntimeCall(__func__,
                     [&] { *priority = FindStream(stream)->priority; });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  AnnounceStreamDestroy(stream);
  return DestroyCall(__func__, [&] {
    Require(stream != nullptr && stream != cudaStreamLegacy &&
                stream != cudaStreamPerThread,
            cudaErrorInvalidResourceHandle);
    const std::shared_ptr<Stream> found = FindStream(stream);
    AbandonCapture(*found);
    found->destroyed = true;
    machine().streams.erase(stream);
  });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return RuntimeCall(__func__, [&] {
    const std::shared_ptr<Stream> found = FindStream(stream);
    RequireNotCapturing(*found);
    *id = found->id;
  });
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned int* flags) {
  return RuntimeCall(__func__, [&] {
    *flags = FindStream(stream)->kind == Stream::Kind::kNonBlocking
                 ? cudaStreamNonBlocking
                 : cudaStreamDefault;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return RuntimeCall(__func__,
                     [&] { WaitFor(WaitablePosition(FindStream(stream))); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return RuntimeCall(__func__, [&] {
    const std::shared_ptr<Stream> found = FindStream(stream);
    Poll(WaitablePosition(found), found->polls);
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return RuntimeCall(__func__,
                     [&] { std::swap(*mode, this_thread().capture_mode); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream,
                                   cudaStreamCaptureMode mode) {
  return RuntimeCall(__func__,
                     [&] { BeginCapture(*FindStream(stream), mode); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  const auto end = [&] { return EndCapture(*FindStreamOfAnyContext(stream)); };
  return RuntimeCall(
      __func__, [&] { *graph = end(); },
      [&] {
        const auto capture = FindStreamOfAnyContext(stream)->capture;
        cudaGraph_t ended = end();
        if (capture->owns_graph) EraseGraph(ended);
      });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                  cudaStreamCaptureStatus* status) {
  return RuntimeCall(__func__,
                     [&] { *status = CaptureStatusOf(*FindStream(stream)); });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream,
                                     cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** edge_data,
                                     size_t* dependency_count) {
  return RuntimeCall(__func__, [&] {
    const std::shared_ptr<Stream> found = FindStream(stream);
    *status = CaptureStatusOf(*found);
    if (*status != cudaStreamCaptureStatusActive) return;
    found->frontier_data.resize(found->frontier.size());
    SetIfWanted(id, found->capture->id);
    SetIfWanted(graph, found->capture->graph);
    SetIfWanted(dependencies, found->frontier.data());
    SetIfWanted(edge_data, found->frontier_data.data());
    SetIfWanted(dependency_count, found->frontier.size());
  });
}

}  // extern "C"
}  // namespace graphlease::sim
