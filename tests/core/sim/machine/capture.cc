#include "tests/core/sim/machine/capture.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/handles.h"

namespace graphlease::sim {
namespace {

[[noreturn]] void Invalidate(Capture& capture, cudaError_t error) {
  capture.invalidated = true;
  Fail(error);
}

// The captures that work on `stream` would implicitly wait for.
std::vector<Capture*> ImplicitCaptures(const Stream& stream) {
  std::vector<Capture*> captures;
  if (stream.kind != Stream::Kind::kLegacy) return captures;
  for (const std::shared_ptr<Stream>& other : machine().all_streams) {
    if (other->context == stream.context && other->capture != nullptr &&
        other->kind == Stream::Kind::kBlocking) {
      captures.push_back(other->capture.get());
    }
  }
  return captures;
}

// Whether the origin's next node would follow every node of the graph.
bool AllJoined(const Stream& origin, const Graph& graph) {
  std::vector<bool> followed(graph.nodes.size());
  for (cudaGraphNode_t node : origin.frontier) {
    followed[FindNode(node).index] = true;
  }
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    if (!followed[i]) return false;
    for (const Edge& edge : graph.nodes[i].edges) followed[edge.from] = true;
  }
  return true;
}

void Detach(const Capture& capture) {
  for (const std::shared_ptr<Stream>& stream : machine().all_streams) {
    if (stream->capture.get() != &capture) continue;
    stream->capture = nullptr;
    stream->frontier.clear();
  }
  machine().captures.erase(capture.id);
}

}  // namespace

void BeginCapture(Stream& stream, cudaStreamCaptureMode mode,
                  cudaGraph_t into) {
  Require(stream.kind != Stream::Kind::kLegacy,
          cudaErrorStreamCaptureUnsupported);
  Require(stream.capture == nullptr, cudaErrorIllegalState);
  stream.capture = std::make_shared<Capture>(
      Capture{.id = ++machine().last_id,
              .mode = mode,
              .thread = this_thread().id,
              .origin = &stream,
              .graph = into != nullptr ? into : NewHandle<cudaGraph_t>(),
              .owns_graph = into == nullptr});
  machine().graphs[stream.capture->graph].context = stream.context;
  machine().captures[stream.capture->id] = stream.capture;
}

cudaGraph_t EndCapture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  Require(capture != nullptr, cudaErrorIllegalState);
  if (capture->origin != &stream) {
    Invalidate(*capture, cudaErrorStreamCaptureUnmatched);
  }
  cudaError_t error = cudaSuccess;
  if (capture->mode != cudaStreamCaptureModeRelaxed &&
      capture->thread != this_thread().id) {
    error = cudaErrorStreamCaptureWrongThread;
  } else if (stream.context->fatal_error != cudaSuccess) {
    error = stream.context->fatal_error;
  } else if (capture->invalidated) {
    error = cudaErrorStreamCaptureInvalidated;
  } else if (!AllJoined(stream, FindGraph(capture->graph))) {
    error = cudaErrorStreamCaptureUnjoined;
  }
  Detach(*capture);
  if (error == cudaSuccess) return capture->graph;
  if (capture->owns_graph) EraseGraph(capture->graph);
  Fail(error);
}

void AbandonCapture(Stream& stream) {
  const std::shared_ptr<Capture> capture = std::move(stream.capture);
  if (capture == nullptr || capture->origin != &stream) return;
  Detach(*capture);
  if (capture->owns_graph) EraseGraph(capture->graph);
}

cudaStreamCaptureStatus CaptureStatusOf(const Stream& stream) {
  Require(ImplicitCaptures(stream).empty(), cudaErrorStreamCaptureImplicit);
  if (stream.capture == nullptr) return cudaStreamCaptureStatusNone;
  return stream.capture->invalidated ? cudaStreamCaptureStatusInvalidated
                                     : cudaStreamCaptureStatusActive;
}

cudaGraphNode_t AppendNode(cudaGraph_t handle,
                           std::span<const cudaGraphNode_t> dependencies,
                           Action action) {
  Graph& graph = FindGraph(handle);
  Node node = {NewHandle<cudaGraphNode_t>(), std::move(action)};
  const auto* launch = std::get_if<KernelAction>(&node.action);
  for (cudaGraphNode_t before : dependencies) {
    const size_t from = FindNode(before).index;
    node.edges.push_back({from, launch != nullptr && launch->programmatic &&
                                    NodeTypeOf(graph.nodes[from].action) ==
                                        cudaGraphNodeTypeKernel});
  }
  machine().nodes[node.handle] = {handle, graph.nodes.size()};
  return graph.nodes.emplace_back(std::move(node)).handle;
}

void AddNode(Stream& stream, Action action) {
  stream.frontier = {
      AppendNode(stream.capture->graph, stream.frontier, std::move(action))};
}

void JoinCapture(Stream& stream, const Event& event) {
  if (!event.capture_id.has_value()) {
    if (event.position.stream == nullptr) return;
    Invalidate(*stream.capture, cudaErrorStreamCaptureIsolation);
  }
  const auto found = machine().captures.find(*event.capture_id);
  Require(found != machine().captures.end());
  const std::shared_ptr<Capture>& capture = found->second;
  Require(!capture->invalidated, cudaErrorStreamCaptureInvalidated);
  if (stream.kind == Stream::Kind::kLegacy) {
    Invalidate(*capture, cudaErrorStreamCaptureImplicit);
  }
  if (stream.capture != nullptr && stream.capture != capture) {
    stream.capture->invalidated = true;
    Invalidate(*capture, cudaErrorStreamCaptureMerge);
  }
  stream.capture = capture;
  for (cudaGraphNode_t node : event.frontier) {
    if (std::ranges::find(stream.frontier, node) == stream.frontier.end()) {
      stream.frontier.push_back(node);
    }
  }
}

void RequireUsable(const Stream& stream) {
  const std::vector<Capture*> implicit = ImplicitCaptures(stream);
  for (Capture* capture : implicit) capture->invalidated = true;
  Require(implicit.empty(), cudaErrorStreamCaptureImplicit);
  Require(stream.capture == nullptr || !stream.capture->invalidated,
          cudaErrorStreamCaptureInvalidated);
}

void RequireNotCapturing(const Stream& stream) {
  RequireUsable(stream);
  if (stream.capture != nullptr) {
    Invalidate(*stream.capture, cudaErrorStreamCaptureUnsupported);
  }
}

void RequireNotCaptured(const Event& event) {
  if (!event.capture_id.has_value()) return;
  const auto found = machine().captures.find(*event.capture_id);
  Require(found != machine().captures.end());
  Invalidate(*found->second, cudaErrorCapturedEvent);
}

void RequireNoCaptureIn(const Context& context) {
  bool allowed = true;
  for (const std::shared_ptr<Stream>& stream : machine().all_streams) {
    if (stream->capture == nullptr || stream->context.get() != &context ||
        stream->green)
      continue;
    stream->capture->invalidated = true;
    allowed = false;
  }
  Require(allowed, cudaErrorStreamCaptureUnsupported);
}

void RequireUnsafeCallAllowed() {
  const ThreadState& thread = this_thread();
  if (thread.capture_mode == cudaStreamCaptureModeRelaxed) return;
  bool allowed = true;
  for (const auto& [id, capture] : machine().captures) {
    const bool conflicts =
        capture->thread == thread.id
            ? capture->mode != cudaStreamCaptureModeRelaxed
            : capture->mode == cudaStreamCaptureModeGlobal &&
                  thread.capture_mode == cudaStreamCaptureModeGlobal;
    if (!conflicts) continue;
    capture->invalidated = true;
    allowed = false;
  }
  Require(allowed, cudaErrorStreamCaptureUnsupported);
}

}  // namespace graphlease::sim
