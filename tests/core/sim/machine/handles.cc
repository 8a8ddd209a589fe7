#include "tests/core/sim/machine/handles.h"

#include <algorithm>
#include <string>

#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/capture.h"
#include "tests/core/sim/machine/queue.h"

namespace graphlease::sim {
namespace {

// Leaves the small values to the default streams.
constexpr uintptr_t kHandleStride = 0x100;

template <typename Map>
typename Map::mapped_type& Find(Map& objects, typename Map::key_type handle,
                                const char* noun) {
  Require(handle != nullptr);
  const auto found = objects.find(handle);
  if (found == objects.end()) {
    FailWithFault(std::string("was given a destroyed ") + noun);
  }
  return found->second;
}

std::shared_ptr<Stream> AddStream(Stream::Kind kind, uint64_t thread) {
  auto stream = std::make_shared<Stream>();
  stream->context = CurrentContext();
  stream->id = ++machine().last_id;
  stream->kind = kind;
  stream->thread = thread;
  std::erase_if(machine().all_streams, [](const auto& other) {
    return other->destroyed && other->queue.empty();
  });
  machine().all_streams.push_back(stream);
  return stream;
}

std::shared_ptr<Stream> DefaultStream(Stream::Kind kind, uint64_t thread) {
  const std::shared_ptr<Context> context = CurrentContext();
  for (const std::shared_ptr<Stream>& stream : machine().all_streams) {
    if (stream->context == context && stream->kind == kind &&
        stream->thread == thread) {
      return stream;
    }
  }
  return AddStream(kind, thread);
}

}  // namespace

void RequireAlive(const Context& context) {
  Require(context.fatal_error == cudaSuccess, context.fatal_error);
}

void RequireDevice(int device) {
  Require(device >= 0 && device < kDeviceCount, cudaErrorInvalidDevice);
}

CUcontext ContextHandle(size_t index) {
  return static_cast<CUcontext>(PointerTo((index + 1) * kHandleStride));
}

CUcontext HandleOf(const Context& context) {
  const auto& contexts = machine().contexts;
  return ContextHandle(
      std::find_if(contexts.begin(), contexts.end(),
                   [&](const auto& other) { return other.get() == &context; }) -
      contexts.begin());
}

size_t ContextIndex(CUcontext handle) {
  const size_t index = AddressOf(handle) / kHandleStride - 1;
  Require(
      index < machine().contexts.size() && machine().contexts[index] != nullptr,
      cudaErrorDeviceUninitialized);
  return index;
}

std::shared_ptr<Context> NewContext(int device) {
  return std::make_shared<Context>(
      Context{.id = ++machine().last_id, .device = device});
}

void UsePrimaryContext(int device) {
  RequireDevice(device);
  std::shared_ptr<Context>& primary = machine().contexts[device];
  if (primary == nullptr || primary->destroyed()) primary = NewContext(device);
  this_thread().context = device;
}

int CurrentDevice() {
  const size_t index = this_thread().context;
  return index == ThreadState::kNoContext ? 0
                                          : machine().contexts[index]->device;
}

std::shared_ptr<Context> CurrentContext() {
  const size_t index = this_thread().context;
  if (index == ThreadState::kNoContext || index < kDeviceCount) {
    UsePrimaryContext(CurrentDevice());
  }
  const std::shared_ptr<Context>& context =
      machine().contexts[this_thread().context];
  RequireAlive(*context);
  return context;
}

void Destroy(Context& context) {
  context.fatal_error = cudaErrorContextIsDestroyed;
  for (const std::shared_ptr<Stream>& stream : machine().all_streams) {
    if (stream->context.get() != &context) continue;
    AbandonCapture(*stream);
    Advance(TailOf(stream));
    stream->destroyed = true;
  }
  std::erase_if(machine().streams,
                [](const auto& entry) { return entry.second->destroyed; });
  machine().memory.FreeAllOf(context);
  machine().changed.notify_all();
}

cudaStream_t NewStream(Stream::Kind kind) {
  const std::shared_ptr<Stream> stream = AddStream(kind, 0);
  for (uintptr_t value = kHandleStride;; value += kHandleStride) {
    auto* const handle = static_cast<cudaStream_t>(PointerTo(value));
    if (machine().streams.try_emplace(handle, stream).second) return handle;
  }
}

std::shared_ptr<Stream> FindStreamOfAnyContext(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) {
    return DefaultStream(Stream::Kind::kLegacy, 0);
  }
  if (handle == cudaStreamPerThread) {
    return DefaultStream(Stream::Kind::kBlocking, this_thread().id);
  }
  return Find(machine().streams, handle, "stream");
}

std::shared_ptr<Stream> FindStream(cudaStream_t handle) {
  std::shared_ptr<Stream> stream = FindStreamOfAnyContext(handle);
  RequireAlive(*stream->context);
  return stream;
}

Event& FindEvent(cudaEvent_t handle) {
  Event& event = Find(machine().events, handle, "event");
  RequireAlive(*event.context);
  return event;
}

Graph& FindGraph(cudaGraph_t handle) {
  Graph& graph = Find(machine().graphs, handle, "graph");
  Require(!graph.context->destroyed(), cudaErrorContextIsDestroyed);
  return graph;
}

void EraseGraph(cudaGraph_t handle) {
  for (const Node& node : machine().graphs.at(handle).nodes) {
    machine().nodes.erase(node.handle);
    if (const auto* conditional =
            std::get_if<ConditionalAction>(&node.action)) {
      for (cudaGraph_t body : conditional->graphs) EraseGraph(body);
    }
  }
  machine().graphs.erase(handle);
}

NodeLocation FindNode(cudaGraphNode_t handle) {
  return Find(machine().nodes, handle, "graph's node");
}

Executable& FindExecutable(cudaGraphExec_t handle) {
  Executable& executable =
      Find(machine().executables, handle, "executable graph");
  if (executable.context->destroyed()) {
    FailWithFault("was given an executable graph whose context is destroyed");
  }
  RequireAlive(*executable.context);
  return executable;
}

Kernel& FindKernel(const void* function) {
  for (auto& [host_function, kernel] : machine().kernels) {
    if (function == host_function || function == &kernel) return kernel;
  }
  Fail(cudaErrorInvalidDeviceFunction);
}

}  // namespace graphlease::sim
