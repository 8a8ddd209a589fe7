#include "src/kernels/cudnn/plan.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "src/base/status_macros.h"
#include "src/core/cuda/process_phase.h"
#include "src/kernels/cudnn/library.h"
#include "src/tensor/view.h"

namespace graphlease::kernels::cudnn {
namespace {

constexpr size_t kMaxCandidates = 64;
constexpr size_t kMaxNotes = 32;
constexpr size_t kMaxKnobs = 64;
constexpr int64_t kWorkspaceAllowance = int64_t{64} << 20;

ElementType ElementTypeOf(DataType type) {
  if (type == DataType::kFloat16) return ElementType::kHalf;
  return type == DataType::kBFloat16 ? ElementType::kBFloat16
                                     : ElementType::kFloat;
}

// cuDNN lists the channels second, wherever they lie.
Dims ChannelsSecond(Dims list) {
  std::rotate(list.begin() + 1, list.end() - 1, list.end());
  return list;
}

// Room for an engine to copy its tensors into another layout.
int64_t WorkspaceLimit(const Problem& problem) {
  return kWorkspaceAllowance +
         2 * SizeOf(problem.type) *
             (ElementCount(problem.fine) + ElementCount(problem.coarse));
}

bool Forbids(const Problem& problem, NumericalNote note) {
  switch (note) {
    case NumericalNote::kTensorCore:
      return problem.type == DataType::kFloat32 && !problem.allow_tf32;
    case NumericalNote::kDownConvertInputs:
    case NumericalNote::kReducedPrecisionReduction:
    case NumericalNote::kFft:
    case NumericalNote::kNondeterministic:
    case NumericalNote::kWinograd:
      return true;
  }
  return false;
}

bool IsAcceptable(const Api& api, const Problem& problem, Descriptor& config) {
  Descriptor engine(api, Kind::kEngine);
  void* target = engine.get();
  config.Get<void*>(Attribute::kConfigEngine, Type::kDescriptor, {&target, 1});
  std::array<NumericalNote, kMaxNotes> numerical = {};
  std::array<BehaviorNote, kMaxNotes> behavior = {};
  // Compiling one engine would add the better part of a second to a request.
  return config.status() == 0 &&
         std::ranges::none_of(
             engine.Get<NumericalNote>(Attribute::kEngineNumericalNotes,
                                       Type::kNumericalNote, numerical),
             [&](NumericalNote note) { return Forbids(problem, note); }) &&
         std::ranges::count(
             engine.Get<BehaviorNote>(Attribute::kEngineBehaviorNotes,
                                      Type::kBehaviorNote, behavior),
             BehaviorNote::kRuntimeCompilation) == 0 &&
         engine.status() == 0;
}

}  // namespace

std::unique_ptr<Plan> Plan::Make(const Api& api, void* handle,
                                 const Problem& problem) {
  auto plan = std::make_unique<Plan>(api);
  const Descriptor& graph = plan->AddGraph(handle, problem);
  if (plan->ChooseEngine(handle, problem, graph, HeuristicsMode::kQuick))
    return plan;
  // A slow engine is not worth the one kernel that fusing saves.
  if (!problem.bias &&
      plan->ChooseEngine(handle, problem, graph, HeuristicsMode::kFallback))
    return plan;
  return nullptr;
}

std::unique_ptr<Plan> Plan::Make(const Api& api, void* handle,
                                 const Problem& problem, const Engine& engine) {
  auto plan = std::make_unique<Plan>(api);
  const Descriptor& graph = plan->AddGraph(handle, problem);
  Descriptor& chosen = plan->Add(Kind::kEngine);
  chosen.Set(Attribute::kEngineGraph, graph)
      .Set(Attribute::kEngineIndex, Type::kInt64, engine.index)
      .Finalize();
  std::vector<void*> knobs;
  for (const auto [type, value] : engine.knobs) {
    Descriptor& knob = plan->Add(Kind::kKnob);
    knob.Set(Attribute::kKnobType, Type::kKnobType, type)
        .Set(Attribute::kKnobValue, Type::kInt64, value)
        .Finalize();
    knobs.push_back(knob.get());
  }
  Descriptor config(api, Kind::kEngineConfig);
  config.Set(Attribute::kConfigEngine, chosen);
  if (!knobs.empty())
    config.SetAll<void*>(Attribute::kConfigKnobs, Type::kDescriptor, knobs);
  config.Finalize();
  if (!plan->TryConfig(handle, problem, config)) return nullptr;
  return plan;
}

std::optional<Engine> Plan::ReadEngine() {
  Descriptor& config = descriptors_[descriptors_.size() - 2];
  Descriptor chosen(api_, Kind::kEngine);
  void* target = chosen.get();
  config.Get<void*>(Attribute::kConfigEngine, Type::kDescriptor, {&target, 1});
  Engine engine;
  chosen.Get<int64_t>(Attribute::kEngineIndex, Type::kInt64,
                      {&engine.index, 1});
  std::vector<Descriptor> knobs;
  std::array<void*, kMaxKnobs> targets = {};
  for (void*& each : targets)
    each = knobs.emplace_back(api_, Kind::kKnob).get();
  const size_t count =
      config.Get<void*>(Attribute::kConfigKnobs, Type::kDescriptor, targets)
          .size();
  for (Descriptor& knob : std::span(knobs).first(count)) {
    auto& [type, value] = engine.knobs.emplace_back();
    knob.Get<int>(Attribute::kKnobType, Type::kKnobType, {&type, 1});
    knob.Get<int64_t>(Attribute::kKnobValue, Type::kInt64, {&value, 1});
    if (knob.status() != 0) return std::nullopt;
  }
  if (config.status() != 0 || chosen.status() != 0) return std::nullopt;
  return engine;
}

Plan::~Plan() {
  for (; !descriptors_.empty(); descriptors_.pop_back()) {
    if (!cuda::MayCallCuda()) descriptors_.back().Abandon();
  }
}

absl::Status Plan::Launch(void* handle, const Addresses& addresses,
                          void* workspace) const {
  std::vector<int64_t> ids;
  std::vector<const void*> pointers;
  for (int operand = 0; operand < kOperands; ++operand) {
    if (addresses[operand] == nullptr) continue;
    ids.push_back(operand);
    pointers.push_back(addresses[operand]);
  }
  Descriptor pack(api_, Kind::kVariantPack);
  pack.Set(Attribute::kPackIds, ids)
      .SetAll<const void*>(Attribute::kPackPointers, Type::kPointer, pointers)
      .Set(Attribute::kPackWorkspace, Type::kPointer, workspace)
      .Finalize();
  GL_RETURN_IF_ERROR(ToStatus(api_, pack.status(), "cudnnBackendFinalize"));
  return ToStatus(api_,
                  api_.execute(handle, descriptors_.back().get(), pack.get()),
                  "cudnnBackendExecute");
}

// An id beyond the operands' makes a value that is never stored.
const Descriptor& Plan::AddTensor(const Problem& problem, int64_t id,
                                  const Dims& dims) {
  const bool is_virtual = id >= kOperands;
  Descriptor& tensor = Add(Kind::kTensor);
  tensor.Set(Attribute::kTensorId, Type::kInt64, id)
      .Set(Attribute::kTensorType, Type::kElementType,
           is_virtual ? ElementType::kFloat : ElementTypeOf(problem.type))
      .Set(Attribute::kTensorDims, ChannelsSecond(dims))
      .Set(Attribute::kTensorStrides,
           ChannelsSecond(DenseView(0, problem.type, dims).strides))
      .Set(Attribute::kTensorAlignment, Type::kInt64, kAlignment)
      .Set(Attribute::kTensorIsVirtual, Type::kBoolean, is_virtual)
      .Finalize();
  return tensor;
}

const Descriptor& Plan::AddConvolution(const Problem& problem,
                                       const Descriptor& result) {
  using enum Attribute;
  Descriptor& window = Add(Kind::kConvolution);
  window.Set(kConvolutionPrecision, Type::kElementType, ElementType::kFloat)
      .Set(kConvolutionMode, Type::kConvolutionMode,
           ConvolutionMode::kCrossCorrelation)
      .Set<int64_t>(kSpatialDims, Type::kInt64, std::ssize(problem.strides))
      .Set(kFilterStrides, problem.strides)
      .Set(kDilations, problem.dilations)
      .Set(kPrePaddings, problem.pads_before)
      .Set(kPostPaddings, problem.pads_after)
      .Finalize();
  // A transposed convolution is the gradient of a plain one by its input.
  const bool back = problem.transposed;
  const Descriptor& input =
      AddTensor(problem, kInput, back ? problem.coarse : problem.fine);
  const Descriptor& filter = AddTensor(problem, kFilter, problem.filter);
  Descriptor& operation =
      Add(back ? Kind::kBackwardDataOperation : Kind::kForwardOperation);
  operation.Set(back ? kBackwardConvolution : kForwardConvolution, window)
      .Set(back ? kBackwardDy : kForwardX, input)
      .Set(back ? kBackwardW : kForwardW, filter)
      .Set(back ? kBackwardDx : kForwardY, result)
      .Set(back ? kBackwardAlpha : kForwardAlpha, Type::kFloat, 1.0F)
      .Set(back ? kBackwardBeta : kForwardBeta, Type::kFloat, 0.0F)
      .Finalize();
  return operation;
}

const Descriptor& Plan::AddPointwise(PointwiseMode mode, const Descriptor& x,
                                     const Descriptor* term,
                                     const Descriptor& y) {
  Descriptor& function = Add(Kind::kPointwise);
  function.Set(Attribute::kPointwiseMode, Type::kPointwiseMode, mode)
      .Set(Attribute::kPointwisePrecision, Type::kElementType,
           ElementType::kFloat)
      .Finalize();
  Descriptor& operation = Add(Kind::kPointwiseOperation);
  operation.Set(Attribute::kPointwiseFunction, function)
      .Set(Attribute::kPointwiseX, x)
      .Set(Attribute::kPointwiseY, y);
  if (term != nullptr) operation.Set(Attribute::kPointwiseB, *term);
  operation.Finalize();
  return operation;
}

const Descriptor& Plan::AddGraph(void* handle, const Problem& problem) {
  const Dims& dims = problem.transposed ? problem.fine : problem.coarse;
  // In the order that cuDNN's compiled engines know.
  std::vector<std::pair<PointwiseMode, const Descriptor*>> epilogue;
  if (problem.residual) {
    epilogue.emplace_back(PointwiseMode::kAdd,
                          &AddTensor(problem, kResidual, dims));
  }
  if (problem.bias) {
    Dims row(dims.size(), 1);
    row.back() = dims.back();
    epilogue.emplace_back(PointwiseMode::kAdd, &AddTensor(problem, kBias, row));
  }
  if (problem.relu) epilogue.emplace_back(PointwiseMode::kRelu, nullptr);
  const auto add_value = [&](size_t stage) {
    const int64_t id = kOperands + static_cast<int64_t>(stage);
    return &AddTensor(problem, stage == epilogue.size() ? int64_t{kOutput} : id,
                      dims);
  };
  const Descriptor* value = add_value(0);
  std::vector<void*> operations = {AddConvolution(problem, *value).get()};
  for (const auto& [mode, term] : epilogue) {
    const Descriptor* next = add_value(operations.size());
    operations.push_back(AddPointwise(mode, *value, term, *next).get());
    value = next;
  }
  Descriptor& graph = Add(Kind::kOperationGraph);
  graph.Set(Attribute::kGraphHandle, Type::kHandle, handle)
      .SetAll<void*>(Attribute::kGraphOperations, Type::kDescriptor, operations)
      .Finalize();
  return graph;
}

bool Plan::ChooseEngine(void* handle, const Problem& problem,
                        const Descriptor& graph, HeuristicsMode mode) {
  Descriptor heuristics(api_, Kind::kHeuristics);
  heuristics.Set(Attribute::kHeuristicsGraph, graph)
      .Set(Attribute::kHeuristicsMode, Type::kHeuristicsMode, mode)
      .Finalize();
  // cuDNN checks each that it is asked for, and the first will mostly do.
  size_t tried = 0;
  for (const size_t wanted : {size_t{1}, size_t{4}, kMaxCandidates}) {
    std::vector<Descriptor> configs;
    std::vector<void*> targets(wanted);
    for (void*& target : targets)
      target = configs.emplace_back(api_, Kind::kEngineConfig).get();
    const size_t found = heuristics
                             .Get<void*>(Attribute::kHeuristicsResults,
                                         Type::kDescriptor, targets)
                             .size();
    for (; tried < found; ++tried) {
      if (TryConfig(handle, problem, configs[tried])) return true;
    }
  }
  return false;
}

bool Plan::TryConfig(void* handle, const Problem& problem, Descriptor& config) {
  if (!IsAcceptable(api_, problem, config)) return false;
  Descriptor plan(api_, Kind::kExecutionPlan);
  plan.Set(Attribute::kPlanHandle, Type::kHandle, handle)
      .Set(Attribute::kPlanConfig, config)
      .Finalize();
  plan.Get<int64_t>(Attribute::kPlanWorkspaceSize, Type::kInt64,
                    {&workspace_bytes_, 1});
  if (plan.status() != 0 || workspace_bytes_ > WorkspaceLimit(problem))
    return false;
  descriptors_.push_back(std::move(config));
  descriptors_.push_back(std::move(plan));
  return true;
}

}  // namespace graphlease::kernels::cudnn
