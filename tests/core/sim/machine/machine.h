// The simulator's state. One mutex guards all of it, and everything under
// machine/ expects that mutex to be held unless it says otherwise.

#ifndef GRAPHLEASE_TESTS_CORE_SIM_MACHINE_MACHINE_H_
#define GRAPHLEASE_TESTS_CORE_SIM_MACHINE_MACHINE_H_

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tests/core/sim/kernel.h"
#include "tests/core/sim/machine/action.h"
#include "tests/core/sim/machine/address_space.h"
#include "tests/core/sim/simulator.h"

namespace graphlease::sim {

// The limits of an H100.
inline constexpr int kMaxThreadsPerBlock = 1024;
inline constexpr int kMaxGridHeight = 65535;
inline constexpr int kDefaultSharedBytes = 48 << 10;
inline constexpr int kMaxSharedBytes = 227 << 10;

struct Capture;
struct Stream;

struct Context {
  uint64_t id = 0;
  int device = 0;
  // Once set, it is the result of every call that needs the context.
  cudaError_t fatal_error = cudaSuccess;
  bool kernels_loaded = false;

  bool destroyed() const { return fatal_error == cudaErrorContextIsDestroyed; }
};

struct Kernel {
  KernelDefinition definition;
  std::array<size_t, kDeviceCount> shared_limit = {};
};

// Its deleter starts the user's destructor.
using UserObject = std::shared_ptr<void>;

struct UserObjectHandle {
  UserObject object;
  unsigned int references = 0;
};

// The point at which a stream has finished its first `count` pieces of work.
struct Position {
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
};

// Never changed once shared, so a launch keeps the values that it was given.
struct Program {
  std::vector<Action> actions;
  // By action, in a graph's program: the nodes of the graph first instantiated.
  std::vector<cudaGraphNode_t> nodes;
  std::vector<UserObject> user_objects;
};

struct GateState {
  std::chrono::steady_clock::time_point deadline;
  bool open = false;
  bool timed_out = false;
  bool has_waiter = false;
};

struct Work {
  std::vector<Position> after;
  std::shared_ptr<GateState> gate;
  std::shared_ptr<const Program> program;
  size_t next_action = 0;
  // Set while the next action is a host function that has been started.
  std::shared_ptr<bool> host_function_returned;
};

struct Stream {
  enum class Kind { kNonBlocking, kBlocking, kLegacy };

  std::shared_ptr<Context> context;
  uint64_t id = 0;
  Kind kind = Kind::kBlocking;
  // Set for a default stream of one thread.
  uint64_t thread = 0;
  bool destroyed = false;
  int priority = 0;
  bool green = false;

  std::deque<Work> queue;
  uint64_t finished = 0;
  int polls = 0;

  std::shared_ptr<Capture> capture;
  // The nodes that the next captured one will follow.
  std::vector<cudaGraphNode_t> frontier;
  std::vector<cudaGraphEdgeData> frontier_data;
};

struct Event {
  std::shared_ptr<Context> context;
  Position position;
  int polls = 0;
  // Set instead of `position` if it was last recorded in a capture.
  std::optional<uint64_t> capture_id;
  std::vector<cudaGraphNode_t> frontier;
};

struct Edge {
  size_t from = 0;
  bool programmatic = false;

  friend bool operator==(const Edge&, const Edge&) = default;
};

struct Node {
  cudaGraphNode_t handle = nullptr;
  Action action;
  std::vector<Edge> edges;
};

struct Graph {
  std::shared_ptr<Context> context;
  std::vector<Node> nodes;
  std::vector<UserObject> user_objects;
};

struct NodeLocation {
  cudaGraph_t graph = nullptr;
  size_t index = 0;
};

struct Executable {
  std::shared_ptr<Context> context;

  std::vector<std::vector<Edge>> edges;
  // For each node, the index of its action in `program`.
  std::vector<size_t> turns;
  std::shared_ptr<const Program> program;
  Position last_launch;
};

struct Capture {
  uint64_t id = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  uint64_t thread = 0;
  const Stream* origin = nullptr;
  cudaGraph_t graph = nullptr;
  bool invalidated = false;
  // False for a capture into a graph that existed before.
  bool owns_graph = true;
};

struct PlannedFailure {
  std::string name;
  cudaError_t error = cudaSuccess;
  int64_t skip = 0;
};

struct Machine {
  std::mutex mutex;
  std::condition_variable_any changed;

  enum class Phase { kNotStarted, kRunning, kUnloaded, kForked };
  Phase phase = Phase::kNotStarted;
  cudaError_t driver_error = cudaSuccess;
  bool fractional = false;
  std::vector<PlannedFailure> planned_failures;
  std::string last_failed_call;
  std::map<std::string, int64_t, std::less<>> call_counts;
  FaultHandler fault_handler;
  std::vector<std::string> unreported_faults;

  uint64_t last_id = 0;
  // Indexed by handle. The primary contexts come first, and keep their handles
  // when they are made anew.
  std::vector<std::shared_ptr<Context>> contexts{kDeviceCount};
  // Also holds default streams, and destroyed ones that still have work.
  std::vector<std::shared_ptr<Stream>> all_streams;
  std::map<cudaStream_t, std::shared_ptr<Stream>> streams;
  std::map<cudaEvent_t, Event> events;
  std::map<cudaGraph_t, Graph> graphs;
  std::map<cudaGraphNode_t, NodeLocation> nodes;
  std::map<cudaGraphExec_t, Executable> executables;
  std::map<uint64_t, std::shared_ptr<Capture>> captures;
  std::map<const void*, Kernel> kernels;
  std::map<cudaGraphConditionalHandle, bool> condition_values;
  std::map<cudaUserObject_t, UserObjectHandle> user_objects;
  size_t live_user_objects = 0;
  size_t running_callbacks = 0;

  AddressSpace memory;
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<const Backing>>
      backings;
};

// Trivially destructible, because exit handlers call CUDA.
struct ThreadState {
  static constexpr size_t kNoContext = SIZE_MAX;

  uint64_t id = 0;
  size_t context = kNoContext;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  const char* call = "";
  bool runs_callback = false;
};

// Neither needs the mutex. The machine is never destroyed.
Machine& machine();
ThreadState& this_thread();

// Holds the mutex, and afterwards hands the faults found to the handler.
class MachineLock {
 public:
  MachineLock();
  MachineLock(const MachineLock&) = delete;
  MachineLock& operator=(const MachineLock&) = delete;
  ~MachineLock();
};

void ReportFault(std::string fault);

// Lets other threads in until something changes, or for a short while.
void AwaitChange();

// Calls `function` on a thread of the driver, as CUDA does. The result turns
// true once it has returned.
std::shared_ptr<bool> StartCallback(cudaHostFn_t function, void* data);

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_MACHINE_MACHINE_H_
