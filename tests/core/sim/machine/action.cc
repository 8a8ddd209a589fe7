#include "tests/core/sim/machine/action.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/machine/handles.h"
#include "tests/core/sim/machine/machine.h"

namespace graphlease::sim {
namespace {

struct RunningKernel {
  size_t thread_index = 0;
  size_t thread_count = 0;
  bool faulted = false;
};
thread_local RunningKernel running;

size_t Volume(dim3 extent) { return size_t{extent.x} * extent.y * extent.z; }

uintptr_t WordAt(const std::vector<std::byte>& bytes, size_t offset) {
  uintptr_t word = 0;
  std::memcpy(&word, bytes.data() + offset, sizeof(word));
  return word;
}

// Pageable memory is unknown to the driver, so any range of it passes.
bool CanCopy(const void* pointer, size_t bytes) {
  const AddressSpace& memory = machine().memory;
  const uintptr_t address = AddressOf(pointer);
  return memory.IsPageable(address) ? pointer != nullptr
                                    : memory.IsAccessible(address, bytes);
}

// The device that holds `pointer`, Backing::kPinned, or nothing if pageable.
std::optional<int> HomeOf(const void* pointer) {
  const Region* region = machine().memory.Find(AddressOf(pointer));
  if (region == nullptr) return std::nullopt;
  return region->backing->device;
}

uint64_t AllocationOf(const void* pointer) {
  const Region* region = machine().memory.Find(AddressOf(pointer));
  return region == nullptr ? 0 : region->backing->id;
}

bool Unreachable(const std::string& what) {
  ReportFault(what + " used an address that is freed, unmapped or not " +
              "reachable from its device");
  return false;
}

bool Run(const KernelAction& action, int device) {
  std::vector<void*> arguments;
  for (const std::vector<std::byte>& argument : action.arguments) {
    if (action.kernel->parameters[arguments.size()].is_pointer) {
      const uintptr_t address = WordAt(argument, 0);
      if (address != 0 && !machine().memory.IsReachable(address, device)) {
        return Unreachable("kernel " + action.kernel->name);
      }
    }
    arguments.push_back(const_cast<std::byte*>(argument.data()));
  }
  running = {.thread_count = action.threads};
  for (; running.thread_index < action.threads && !running.faulted;
       ++running.thread_index) {
    action.kernel->run(arguments.data());
  }
  return !running.faulted;
}

bool Run(const CopyAction& copy) {
  const void* from = copy.staged.empty() ? copy.from : copy.staged.data();
  if (!CanCopy(copy.to, copy.bytes) || !CanCopy(from, copy.bytes) ||
      copy.allocations[0] != AllocationOf(copy.to) ||
      (copy.staged.empty() && copy.allocations[1] != AllocationOf(from))) {
    return Unreachable("a copy");
  }
  std::memmove(copy.to, from, copy.bytes);
  return true;
}

bool Run(const FillAction& fill) {
  if (!machine().memory.IsAccessible(AddressOf(fill.to),
                                     fill.count * fill.element_bytes)) {
    return Unreachable("a fill");
  }
  for (size_t i = 0; i < fill.count; ++i) {
    std::memcpy(static_cast<std::byte*>(fill.to) + i * fill.element_bytes,
                &fill.value, fill.element_bytes);
  }
  return true;
}

// Uses the condition up, so that one which nobody set shows.
bool TakeCondition(cudaGraphConditionalHandle handle) {
  const auto value = machine().condition_values.extract(handle);
  if (value.empty()) ReportFault("a conditional node ran with no value set");
  return !value.empty() && value.mapped();
}

bool Run(const ConditionalAction& conditional, int device) {
  const auto run_body = [&](size_t index) {
    return index >= conditional.bodies.size() ||
           std::ranges::all_of(
               conditional.bodies[index]->actions,
               [&](const Action& action) { return Execute(action, device); });
  };
  if (!conditional.repeats)
    return run_body(TakeCondition(conditional.handle) ? 0 : 1);
  while (TakeCondition(conditional.handle)) {
    if (!run_body(0)) return false;
  }
  return true;
}

}  // namespace

size_t ThreadIndex() { return running.thread_index; }
size_t ThreadCount() { return running.thread_count; }
void RaiseIllegalAddress() { running.faulted = true; }

KernelAction MakeKernelAction(const void* function, dim3 grid, dim3 block,
                              size_t shared_bytes, void** arguments) {
  const Kernel& kernel = FindKernel(function);
  Require(Volume(grid) > 0 && Volume(block) > 0 &&
          Volume(block) <= kMaxThreadsPerBlock && grid.y <= kMaxGridHeight &&
          grid.z <= kMaxGridHeight);
  Require(shared_bytes <= kernel.shared_limit[CurrentContext()->device]);
  KernelAction action = {.kernel = &kernel.definition,
                         .threads = Volume(grid) * Volume(block),
                         .grid = grid,
                         .block = block,
                         .shared_bytes = shared_bytes};
  for (const auto& parameter : kernel.definition.parameters) {
    Require(arguments != nullptr);
    const auto* bytes =
        static_cast<const std::byte*>(arguments[action.arguments.size()]);
    action.arguments.emplace_back(bytes, bytes + parameter.bytes);
  }
  return action;
}

CopyAction MakeCopyAction(void* to, const void* from, size_t bytes) {
  Require(CanCopy(to, bytes) && CanCopy(from, bytes));
  return {.to = to,
          .from = from,
          .bytes = bytes,
          .homes = {HomeOf(to), HomeOf(from)},
          .allocations = {AllocationOf(to), AllocationOf(from)}};
}

FillAction MakeFillAction(void* to, uint32_t value, size_t element_bytes,
                          size_t count) {
  Require(element_bytes == 1 || element_bytes == 2 || element_bytes == 4);
  Require(AddressOf(to) % element_bytes == 0 &&
          machine().memory.IsAccessible(AddressOf(to), count * element_bytes));
  return {to, value, element_bytes, count};
}

GraphMemory::GraphMemory(std::shared_ptr<Context> owner, size_t size)
    : context(std::move(owner)),
      bytes(size),
      address(machine().memory.Allocate(*context, context->device, size)) {}

GraphMemory::~GraphMemory() {
  if (!is_left_to_the_program && !context->destroyed())
    machine().memory.Free(address, /*pinned=*/false);
}

cudaGraphNodeType NodeTypeOf(const Action& action) {
  if (const auto* mark = std::get_if<MarkAction>(&action)) return mark->type;
  if (std::holds_alternative<ConditionalAction>(action)) {
    return cudaGraphNodeTypeConditional;
  }
  if (std::holds_alternative<KernelAction>(action)) {
    return cudaGraphNodeTypeKernel;
  }
  if (std::holds_alternative<CopyAction>(action)) {
    return cudaGraphNodeTypeMemcpy;
  }
  return std::holds_alternative<FillAction>(action) ? cudaGraphNodeTypeMemset
                                                    : cudaGraphNodeTypeHost;
}

std::string NameOf(const Action& action) {
  if (const auto* launch = std::get_if<KernelAction>(&action)) {
    return launch->kernel->name;
  }
  if (std::holds_alternative<MarkAction>(action)) return "MARK";
  if (std::holds_alternative<CopyAction>(action)) return "MEMCPY";
  if (std::holds_alternative<ConditionalAction>(action)) return "CONDITIONAL";
  return std::holds_alternative<FillAction>(action) ? "MEMSET" : "HOST";
}

std::vector<uintptr_t> AddressesOf(const Action& action) {
  if (const auto* copy = std::get_if<CopyAction>(&action)) {
    return {AddressOf(copy->to), AddressOf(copy->from)};
  }
  if (const auto* fill = std::get_if<FillAction>(&action)) {
    return {AddressOf(fill->to)};
  }
  std::vector<uintptr_t> words;
  if (const auto* conditional = std::get_if<ConditionalAction>(&action)) {
    for (const auto& body : conditional->bodies) {
      for (const Action& inner : body->actions)
        std::ranges::copy(AddressesOf(inner), std::back_inserter(words));
    }
  }
  if (const auto* launch = std::get_if<KernelAction>(&action)) {
    for (const std::vector<std::byte>& argument : launch->arguments) {
      for (size_t at = 0; at + sizeof(uintptr_t) <= argument.size();
           at += sizeof(uintptr_t)) {
        words.push_back(WordAt(argument, at));
      }
    }
  }
  return words;
}

bool Execute(const Action& action, int device) {
  if (std::holds_alternative<MarkAction>(action)) return true;
  if (const auto* copy = std::get_if<CopyAction>(&action)) return Run(*copy);
  if (const auto* fill = std::get_if<FillAction>(&action)) return Run(*fill);
  if (const auto* conditional = std::get_if<ConditionalAction>(&action)) {
    return Run(*conditional, device);
  }
  return Run(std::get<KernelAction>(action), device);
}

}  // namespace graphlease::sim
