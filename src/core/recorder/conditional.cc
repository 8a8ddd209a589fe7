#include "src/core/recorder/conditional.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"
#include "src/core/cuda/handles.h"
#include "src/core/cuda/pointers.h"
#include "src/core/recorder/condition_kernel.h"

namespace graphlease::internal {
namespace {

absl::Status CheckFlag(const Binding& flag) {
  if (flag.bytes == Binding::kInvalidSize || flag.address() == nullptr) {
    return absl::InvalidArgumentError(
        "the flag of If() or While() is null or empty");
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> ReadFlag(RecorderState& state, const Binding& flag) {
  BoundParameters unused;
  Binding place;
  GL_ASSIGN_OR_RETURN(place.value, state.run().bindings().Use(flag, 0, unused));
  const cuda::CaptureModeScope relaxed;
  // It takes a while to compile, and a recording would hold up other threads.
  GL_ASSIGN_OR_RETURN(cudaKernel_t kernel, ConditionKernel());
  CUfunction loaded = nullptr;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuKernelGetFunction, &loaded, kernel));
  Binding::Value bytes = {};
  GL_RETURN_IF_ERROR(GL_CUDA(cudaMemcpyAsync, bytes.data(), place.address(),
                             flag.bytes, cudaMemcpyDefault, state.stream()));
  GL_RETURN_IF_ERROR(cuda::Insist(
      [&] { return GL_CUDA(cudaStreamSynchronize, state.stream()); }));
  return bytes != Binding::Value{};
}

absl::Status InvokeInPlace(RecorderState& state, const Branch& branch) {
  return state.InvokeBranch(branch, state.resources().conditional_body(),
                            state.stream());
}

absl::Status SetCondition(RecorderState& state,
                          const ConditionParameters& parameters,
                          const Binding& flag) {
  GL_ASSIGN_OR_RETURN(cudaKernel_t kernel, ConditionKernel());
  const std::array<KernelArgument, 2> arguments = {
      {{&parameters, sizeof(parameters)}, {nullptr, sizeof(void*), &flag}}};
  return state.Launch(kConditionKernelName, {kernel}, {}, arguments);
}

struct ConditionalNode {
  cudaGraphNode_t node = nullptr;
  std::vector<cudaGraph_t> bodies;
};

// Captures the kernel that sets the condition, then the node. Sets the handle.
absl::StatusOr<ConditionalNode> AddNode(RecorderState& state,
                                        cudaGraphConditionalNodeType type,
                                        unsigned bodies, const Binding& flag,
                                        ConditionParameters& parameters) {
  GL_ASSIGN_OR_RETURN(cuda::CaptureFront front, cuda::FrontOf(state.stream()));
  // The runtime would take the current one, and the stream's may be green.
  CUcontext context = nullptr;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuStreamGetCtx, state.stream(), &context));
  CUgraphConditionalHandle handle = 0;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuGraphConditionalHandleCreate, &handle,
                               front.graph, context, 0, 0));
  parameters.handle = handle;
  GL_RETURN_IF_ERROR(SetCondition(state, parameters, flag));

  GL_ASSIGN_OR_RETURN(front, cuda::FrontOf(state.stream()));
  CUgraphNodeParams node = {CU_GRAPH_NODE_TYPE_CONDITIONAL};
  node.conditional.ctx = context;
  node.conditional.handle = parameters.handle;
  node.conditional.type = static_cast<CUgraphConditionalNodeType>(type);
  node.conditional.size = bodies;
  ConditionalNode added;
  GL_RETURN_IF_ERROR(
      GL_DRIVER(cuGraphAddNode, &added.node, front.graph, front.nodes.data(),
                reinterpret_cast<const CUgraphEdgeData*>(front.edges),
                front.nodes.size(), &node));
  GL_RETURN_IF_ERROR(GL_CUDA(cudaStreamUpdateCaptureDependencies,
                             state.stream(), &added.node, nullptr, 1,
                             cudaStreamSetCaptureDependencies));
  added.bodies.assign(node.conditional.phGraph_out,
                      node.conditional.phGraph_out + bodies);
  if (RecordingWriter* writer = state.run().writer()) {
    std::ranges::copy(added.bodies,
                      std::back_inserter(writer->segment().conditional_bodies));
  }
  return added;
}

absl::Status CaptureBody(RecorderState& state, const ConditionalNode& node,
                         size_t index, const Branch& branch) {
  BodyRun& run = state.run();
  BranchResources& resources = state.resources().conditional_body();
  const absl::StatusOr<cudaStream_t> stream = resources.stream();
  GL_RETURN_IF_ERROR(run.NoteBroken(stream.status()));
  cudaGraph_t graph = node.bodies[index];
  GL_RETURN_IF_ERROR(run.NoteBroken(GL_CUDA(cudaStreamBeginCaptureToGraph,
                                            *stream, graph, nullptr, nullptr, 0,
                                            cudaStreamCaptureModeThreadLocal)));
  const absl::Status status = state.InvokeBranch(branch, resources, *stream);
  GL_RETURN_IF_ERROR(run.NoteBroken(
      cuda::Check(cuda::EndCapture(*stream, graph), "cudaStreamEndCapture")));
  GL_RETURN_IF_ERROR(status);

  const absl::StatusOr<cuda::CaptureFront> front =
      cuda::FrontOf(state.stream());
  GL_RETURN_IF_ERROR(run.NoteBroken(front.status()));
  if (front->nodes.size() == 1 && front->nodes[0] == node.node)
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "a branch of If() or While() put work on the outer stream, where it "
      "would run whatever the flag says. Ask for recorder.stream() inside the "
      "branch");
}

absl::Status CaptureWhile(RecorderState& state, const Binding& flag,
                          int64_t max_rounds, const Branch& body) {
  GL_ASSIGN_OR_RETURN(std::byte* const rounds,
                      state.run().scratch().Take(1, sizeof(uint64_t)));
  ConditionParameters parameters = {
      .flag_bytes = flag.bytes,
      .rounds = reinterpret_cast<uint64_t*>(rounds),
      .max_rounds = static_cast<uint64_t>(max_rounds),
      .restart = 1};
  const absl::StatusOr<ConditionalNode> node =
      AddNode(state, cudaGraphCondTypeWhile, 1, flag, parameters);
  GL_RETURN_IF_ERROR(state.run().NoteBroken(node.status()));
  parameters.restart = 0;
  auto round = [&](Recorder& recorder) {
    GL_RETURN_IF_ERROR(body(recorder));
    return SetCondition(RecorderState::Of(recorder), parameters, flag);
  };
  return CaptureBody(state, *node, 0, Branch::Of(round));
}

absl::Status CaptureIf(RecorderState& state, const Binding& flag,
                       const Branch& then, const Branch& otherwise) {
  ConditionParameters parameters = {.flag_bytes = flag.bytes};
  const absl::StatusOr<ConditionalNode> node = AddNode(
      state, cudaGraphCondTypeIf, otherwise.empty() ? 1 : 2, flag, parameters);
  GL_RETURN_IF_ERROR(state.run().NoteBroken(node.status()));
  GL_RETURN_IF_ERROR(CaptureBody(state, *node, 0, then));
  return otherwise.empty() ? absl::OkStatus()
                           : CaptureBody(state, *node, 1, otherwise);
}

// Captures `branches` into a graph that is thrown away. Adds its nodes to the
// run's skipped work.
absl::Status Rehearse(RecorderState& state, const Branch& branches) {
  BodyRun& run = state.run();
  BranchResources& resources = state.resources().conditional_body();
  const absl::StatusOr<cudaStream_t> stream = resources.stream();
  GL_RETURN_IF_ERROR(run.NoteBroken(stream.status()));
  ScratchCursor scratch = run.scratch();
  RecordingWriter* const writer = run.writer();
  const size_t sites = writer == nullptr ? 0 : writer->segment().sites.size();

  GL_RETURN_IF_ERROR(run.NoteBroken(GL_CUDA(cudaStreamBeginCapture, *stream,
                                            cudaStreamCaptureModeThreadLocal)));
  absl::Status status = state.InvokeBranch(branches, resources, *stream);
  cudaGraph_t graph = nullptr;
  const cudaError_t ended = cuda::EndCapture(*stream, graph);
  const cuda::Graph discarded(run.record().context, graph);

  run.scratch() = std::move(scratch);
  while (writer != nullptr && writer->segment().sites.size() > sites) {
    writer->segment().sites.pop_back();
  }
  GL_RETURN_IF_ERROR(
      run.NoteBroken(cuda::Check(ended, "cudaStreamEndCapture")));
  const auto nodes = cuda::NodesOf(graph);
  GL_RETURN_IF_ERROR(run.NoteBroken(nodes.status()));
  run.skipped().work += nodes->size();
  return status;
}

absl::Status LoseWork(BodyRun& run) {
  return run.NoteFailure(absl::DataLossError(
      "a branch of If() or While() queued work that it did not queue when it "
      "was called again, such as lazy set-up, and that work has not run. A "
      "recording calls every branch whatever its flag, so do such work before "
      "the If() or While()"));
}

absl::Status Free(const void* memory) {
  const cuda::Allocation allocation =
      cuda::AllocationAt(reinterpret_cast<uint64_t>(memory));
  void* const block = const_cast<void*>(memory);
  const cuda::CaptureModeScope relaxed;
  return allocation.on_host != nullptr && !allocation.is_managed
             ? GL_CUDA(cudaFreeHost, block)
             : GL_CUDA(cudaFree, block);
}

// When a capture into a conditional node's body breaks, driver 580 frees that
// body under its node and then crashes. So the branches, with all that nests in
// them, must first prove in a plain graph that they can be captured.
absl::Status CaptureRehearsed(RecorderState& state, const Branch& first,
                              const Branch& second,
                              absl::FunctionRef<absl::Status()> capture,
                              absl::FunctionRef<absl::Status()> run_eagerly) {
  using Rehearsal = BodyRun::Rehearsal;
  auto both = [&](Recorder& recorder) {
    GL_RETURN_IF_ERROR(first(recorder));
    return second(recorder);
  };
  Rehearsal& rehearsal = state.run().rehearsal();
  if (rehearsal == Rehearsal::kPassed) return capture();
  if (rehearsal != Rehearsal::kNotBegun) {
    return InvokeInPlace(state, Branch::Of(both));
  }
  const absl::Cleanup reset = [&] { rehearsal = Rehearsal::kNotBegun; };
  rehearsal = Rehearsal::kRunning;
  // What the second rehearsal does not repeat, no later call will.
  BodyRun::Skipped& again = state.run().skipped();
  again = {};
  absl::Status rehearsed = Rehearse(state, Branch::Of(both));
  BodyRun::Skipped once = std::exchange(again, {});
  if (rehearsed.ok()) rehearsed = Rehearse(state, Branch::Of(both));
  if (rehearsed.ok() && once.work > again.work &&
      once.work + once.fills > again.work + again.fills)
    return LoseWork(state.run());
  if (rehearsal == Rehearsal::kRefused) {
    // A branch makes a call that no graph can hold.
    rehearsal = Rehearsal::kNotBegun;
    RecordingWriter& writer = *state.run().writer();
    writer.FinishEagerly(state.run().bindings().values());
    if (writer.is_recording()) return writer.broken();
    std::erase_if(once.frees, [&](const void* memory) {
      return !rehearsed.ok() || std::ranges::count(again.frees, memory) > 0;
    });
    // The branch may still use what it has forgotten to own.
    absl::Status status = run_eagerly();
    for (const void* memory : once.frees) status.Update(Free(memory));
    return status;
  }
  GL_RETURN_IF_ERROR(rehearsed);
  rehearsal = Rehearsal::kPassed;
  return capture();
}

}  // namespace

absl::Status RunIf(RecorderState& state, const Binding& flag,
                   const Branch& then, const Branch& otherwise) {
  GL_RETURN_IF_ERROR(CheckFlag(flag));
  if (!state.run().is_captured()) {
    GL_ASSIGN_OR_RETURN(const bool holds, ReadFlag(state, flag));
    return InvokeInPlace(state, holds ? then : otherwise);
  }
  return CaptureRehearsed(
      state, then, otherwise,
      [&] { return CaptureIf(state, flag, then, otherwise); },
      [&] { return RunIf(state, flag, then, otherwise); });
}

absl::Status RunWhile(RecorderState& state, const Binding& flag,
                      int64_t max_rounds, const Branch& body) {
  GL_RETURN_IF_ERROR(CheckFlag(flag));
  if (max_rounds < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("While() was given a maximum of ", max_rounds, " rounds"));
  }
  if (state.run().is_captured()) {
    return CaptureRehearsed(
        state, body, {},
        [&] { return CaptureWhile(state, flag, max_rounds, body); },
        [&] { return RunWhile(state, flag, max_rounds, body); });
  }

  const ScratchCursor before = state.run().scratch();
  for (int64_t round = 0; round < max_rounds; ++round) {
    GL_ASSIGN_OR_RETURN(const bool holds, ReadFlag(state, flag));
    if (!holds) break;
    // As in the graph, every round has the same scratch.
    state.run().scratch() = before;
    GL_RETURN_IF_ERROR(InvokeInPlace(state, body));
  }
  return absl::OkStatus();
}

}  // namespace graphlease::internal
