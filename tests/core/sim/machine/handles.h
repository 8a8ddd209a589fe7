// From handles to objects. A lookup fails the current call if the object's
// context is dead, and reports a fault if the handle itself is.

#ifndef GRAPHLEASE_TESTS_CORE_SIM_MACHINE_HANDLES_H_
#define GRAPHLEASE_TESTS_CORE_SIM_MACHINE_HANDLES_H_

#include <cstddef>
#include <memory>

#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/machine.h"

namespace graphlease::sim {

// A value that no other handle has had. Only streams reuse theirs.
template <typename Handle>
Handle NewHandle() {
  return static_cast<Handle>(PointerTo(++machine().last_id << 8));
}

void RequireAlive(const Context& context);
void RequireDevice(int device);

CUcontext ContextHandle(size_t index);
CUcontext HandleOf(const Context& context);
size_t ContextIndex(CUcontext handle);
std::shared_ptr<Context> NewContext(int device);
// Makes the device's primary context current, anew if it was destroyed.
void UsePrimaryContext(int device);
int CurrentDevice();
// The context that a runtime call works in, which it starts if need be.
std::shared_ptr<Context> CurrentContext();
// Drops the context's queued work, and frees what it owns.
void Destroy(Context& context);

cudaStream_t NewStream(Stream::Kind kind);
std::shared_ptr<Stream> FindStream(cudaStream_t handle);
// Works in a context that a kernel has killed, as calls that only read do.
std::shared_ptr<Stream> FindStreamOfAnyContext(cudaStream_t handle);
Event& FindEvent(cudaEvent_t handle);
Graph& FindGraph(cudaGraph_t handle);
void EraseGraph(cudaGraph_t handle);
NodeLocation FindNode(cudaGraphNode_t handle);
template <typename Kind>
Kind& ActionOf(cudaGraphNode_t node) {
  const NodeLocation location = FindNode(node);
  Kind* action = std::get_if<Kind>(
      &FindGraph(location.graph).nodes[location.index].action);
  Require(action != nullptr);
  return *action;
}
Executable& FindExecutable(cudaGraphExec_t handle);
// Takes the host function or its cudaKernel_t.
Kernel& FindKernel(const void* function);

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_MACHINE_HANDLES_H_
