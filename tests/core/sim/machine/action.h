// What a launch or a graph node does when its turn comes.

#ifndef GRAPHLEASE_TESTS_CORE_SIM_MACHINE_ACTION_H_
#define GRAPHLEASE_TESTS_CORE_SIM_MACHINE_ACTION_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tests/core/sim/kernel.h"

namespace graphlease::sim {

struct Program;

struct KernelAction {
  const KernelDefinition* kernel = nullptr;
  size_t threads = 0;
  std::vector<std::vector<std::byte>> arguments;
  bool programmatic = false;
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  // Lent to a caller who reads the node.
  std::vector<void*> argument_pointers;
};

struct CopyAction {
  void* to = nullptr;
  const void* from = nullptr;
  size_t bytes = 0;
  // The kinds of memory at both ends, which an update may not change.
  // CUDA documents that rule, though some drivers are more lenient.
  std::array<std::optional<int>, 2> homes;
  // The allocations at both ends, or zero. A graph refers to these too.
  std::array<uint64_t, 2> allocations = {};
  // Stands in for `from` when pageable memory was read during the call.
  std::vector<std::byte> staged;
};

struct FillAction {
  void* to = nullptr;
  uint32_t value = 0;
  size_t element_bytes = 1;
  size_t count = 0;
};

struct HostAction {
  cudaHostFn_t function = nullptr;
  void* data = nullptr;
};

struct ConditionalAction {
  cudaGraphConditionalHandle handle = 0;
  bool repeats = false;
  // The bodies: as graphs in a graph, and as programs in an executable.
  std::vector<cudaGraph_t> graphs;
  std::vector<std::shared_ptr<const Program>> bodies;
};

struct Context;

// What cudaMallocAsync gave in a capture. It is there from then on, and ends
// with the graph unless a launch has left it to the program.
struct GraphMemory {
  GraphMemory(std::shared_ptr<Context> owner, size_t size);
  GraphMemory(const GraphMemory&) = delete;
  GraphMemory& operator=(const GraphMemory&) = delete;
  ~GraphMemory();

  std::shared_ptr<Context> context;
  size_t bytes;
  void* address;
  bool has_free_node = false;
  bool is_left_to_the_program = false;
};

// A node that takes effect when its graph is launched: an allocation, a free,
// or an external event.
struct MarkAction {
  cudaGraphNodeType type;
  cudaEvent_t event = nullptr;
  std::shared_ptr<GraphMemory> memory;
};

using Action = std::variant<KernelAction, CopyAction, FillAction, HostAction,
                            MarkAction, ConditionalAction>;

// These check their arguments as CUDA does, and fail the current call.
KernelAction MakeKernelAction(const void* function, dim3 grid, dim3 block,
                              size_t shared_bytes, void** arguments);
CopyAction MakeCopyAction(void* to, const void* from, size_t bytes);
FillAction MakeFillAction(void* to, uint32_t value, size_t element_bytes,
                          size_t count);

cudaGraphNodeType NodeTypeOf(const Action& action);
std::string NameOf(const Action& action);

// Every address that the action may use, those inside structures included.
std::vector<uintptr_t> AddressesOf(const Action& action);

// Runs anything but a HostAction. False if it hit an illegal address.
bool Execute(const Action& action, int device);

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_MACHINE_ACTION_H_
