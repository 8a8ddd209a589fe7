#include "plugin/subgraph.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "plugin/graph/import.h"
#include "plugin/graph/outputs.h"
#include "plugin/graph/tensor.h"
#include "plugin/memory/run_uploads.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

// Plans are cheap to keep, and serve eager runs too.
size_t MaxPlans(const Options& options) {
  constexpr size_t kMinCachedPlans = 64;
  return std::max(options.max_cached_graphs, kMinCachedPlans);
}

// The first axis is taken for a batch, of which there are few.
bool ExtentsVary(const DeclaredInput& input) {
  return !input.has_rank ||
         std::ranges::any_of(input.dims | std::views::drop(1),
                             [](int64_t extent) { return extent < 0; });
}

// Tensors of zeros that stand in for a run's own.
class StandIns {
 public:
  StandIns(Device* device, executor::MemoryBudget& budget)
      : device_(device), budget_(budget) {}

  absl::StatusOr<std::span<std::byte>> Add(DataType type, const Dims& dims) {
    const size_t bytes = ElementCount(dims) * SizeOf(type);
    if (bytes == 0) return std::span<std::byte>();
    GL_ASSIGN_OR_RETURN(const auto heap, device_->heap());
    GL_ASSIGN_OR_RETURN(memory_.emplace_back(),
                        budget_.Allocate(bytes, [&](size_t size) {
                          return heap->Allocate(size);
                        }));
    GL_RETURN_IF_ERROR(heap->Clear(memory_.back().get(), bytes));
    return std::span(memory_.back().get(), bytes);
  }

 private:
  Device* const device_;
  executor::MemoryBudget& budget_;
  std::vector<std::shared_ptr<std::byte>> memory_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Subgraph>> Subgraph::Create(
    const OrtGraph* graph, const OrtNode* fused_node,
    const SuppliedInitializers& supplied,
    const std::set<std::string>& device_conditions, const Options& options,
    Device* device, std::shared_ptr<executor::MemoryBudget> budget,
    StreamPool* pool, Hardware& hardware) {
  const char* name = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().Node_GetName(fused_node, &name)));
  GL_ASSIGN_OR_RETURN(auto inputs, DeclaredInputs(fused_node));
  GL_ASSIGN_OR_RETURN(
      model::Graph imported,
      ImportFusedGraph(graph, fused_node, supplied, device_conditions));
  GL_ASSIGN_OR_RETURN(
      model::Planner planner,
      model::Planner::Create(std::move(imported), options.planner,
                             hardware.max_constant_bytes));
  const size_t max_constant_bytes = hardware.max_constant_bytes;
  hardware.max_constant_bytes -=
      std::min(hardware.max_constant_bytes, planner.constant_bytes());
  std::shared_ptr<executor::DeviceHeap> heap;
  std::unique_ptr<executor::WeightStore> weights;
  if (pool != nullptr) {
    GL_ASSIGN_OR_RETURN(heap, device->heap());
    weights = std::make_unique<executor::WeightStore>(heap, budget);
  }
  executor::KernelSetup setup = hardware.kernels;
  setup.extents_vary = !planner.host_inputs().empty() ||
                       std::ranges::any_of(inputs, ExtentsVary);
  auto make_plans = [heap, budget = std::move(budget), setup,
                     max_constant_bytes, rules = options.planner,
                     max_plans = MaxPlans(options)](model::Graph piece)
      -> absl::StatusOr<std::unique_ptr<executor::PlanCache>> {
    GL_ASSIGN_OR_RETURN(
        model::Planner own,
        model::Planner::Create(std::move(piece), rules, max_constant_bytes));
    executor::KernelSetup varying = setup;
    varying.extents_vary = true;
    return std::make_unique<executor::PlanCache>(
        std::move(own), std::make_unique<executor::WeightStore>(heap, budget),
        max_plans, varying);
  };
  return std::unique_ptr<Subgraph>(
      new Subgraph(name, std::move(inputs), std::move(planner), options, setup,
                   device, std::move(weights), pool, std::move(make_plans)));
}

Subgraph::Subgraph(std::string name, std::vector<DeclaredInput> inputs,
                   model::Planner planner, const Options& options,
                   const executor::KernelSetup& setup, Device* device,
                   std::unique_ptr<executor::WeightStore> weights,
                   StreamPool* pool, Stepwise::MakePlans make_plans)
    : OrtNodeComputeInfo{},
      name_(std::move(name)),
      inputs_(std::move(inputs)),
      is_model_input_(inputs_.size()),
      uses_graphs_(options.enable_cuda_graph && options.max_cached_graphs > 0),
      device_(device),
      pool_(pool),
      plans_(std::move(planner), std::move(weights), MaxPlans(options), setup),
      stepwise_(plans_.planner(), std::move(make_plans)) {
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*,
                   void** state) noexcept -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) noexcept {};
  Compute = [](OrtNodeComputeInfo* self, void* /*state*/,
               OrtKernelContext* context) noexcept {
    return Guard([&] { return static_cast<Subgraph*>(self)->Run(context); });
  };
}

void Subgraph::NoteModelInputs(const std::set<std::string>& names) {
  for (size_t i = 0; i < inputs_.size(); ++i)
    is_model_input_[i] = names.contains(inputs_[i].name);
}

absl::Status Subgraph::Prepare(std::span<const model::PlanInput> inputs) {
  GL_ASSIGN_OR_RETURN(const auto plan, plans_.Pin(inputs));
  const std::shared_ptr<StreamSession> stream_session =
      pool_ ? pool_->first() : nullptr;
  NoteLatest(plan, stream_session);
  if (!plan->plan.why_stepwise.empty()) {
    return absl::AbortedError(absl::StrCat(
        "the host must follow its control flow: ", plan->plan.why_stepwise));
  }
  if (stream_session == nullptr || !uses_graphs_) return absl::OkStatus();
  const model::Graph& graph = plans_.planner().graph();
  StandIns stand_ins(device_, stream_session->runner().budget());
  executor::Tensors tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<DataType> type = graph.values[graph.inputs[i]].type;
    GL_ASSIGN_OR_RETURN(
        tensors.inputs.emplace_back(),
        stand_ins.Add(type.value_or(DataType::kUInt8), inputs[i].dims));
  }
  for (const model::TensorType& output : plan->plan.outputs) {
    GL_ASSIGN_OR_RETURN(tensors.outputs.emplace_back(),
                        stand_ins.Add(output.type, output.dims));
  }
  return stream_session->runner().Prepare(plan, tensors);
}

SubgraphReport Subgraph::Report() {
  std::unique_lock lock(latest_mutex_);
  SubgraphReport report = {name_, plans_.planner().graph().nodes.size(),
                           plans_.stats(), latest_plan_};
  const std::shared_ptr<StreamSession> stream_session = latest_session_.lock();
  lock.unlock();
  if (stream_session != nullptr)
    report.graph = stream_session->runner().Inspect(report.plan);
  return report;
}

absl::Status Subgraph::Run(OrtKernelContext* context) {
  std::list<Call> own;
  std::unique_lock lock(spare_calls_mutex_);
  if (spare_calls_.empty()) spare_calls_.emplace_back();
  own.splice(own.end(), spare_calls_, spare_calls_.begin());
  lock.unlock();
  absl::Status status = Run(context, own.front());
  lock.lock();
  spare_calls_.splice(spare_calls_.begin(), own);
  return status;
}

absl::Status Subgraph::Run(OrtKernelContext* context, Call& call) {
  Turn turn;
  if (pool_ != nullptr) {
    void* stream = nullptr;
    GL_RETURN_IF_ERROR(
        FromOrt(Api().KernelContext_GetGPUComputeStream(context, &stream)));
    GL_ASSIGN_OR_RETURN(turn, pool_->Select(stream));
  }
  GL_RETURN_IF_ERROR(ReadInputs(context, call));
  GL_RETURN_IF_ERROR(FetchHostInputs(turn.stream_session.get(), call));
  GL_ASSIGN_OR_RETURN(const auto plan, plans_.Get(call.inputs));
  NoteLatest(plan, turn.stream_session);
  if (turn.stream_session == nullptr) {
    return absl::UnimplementedError(
        "the plan-only device has made its plan and runs nothing: select a GPU "
        "to run the model");
  }
  if (!uses_graphs_) turn.graph_id.reset();
  absl::Status status = plan->plan.why_stepwise.empty()
                            ? RunPlan(context, turn, plan, call.tensors)
                            : stepwise_.Run(context, *device_, turn,
                                            call.inputs, call.tensors.inputs);
  if (turn.finishes)
    status.Update(turn.stream_session->Finish(turn.caller.thread));
  return status;
}

absl::Status Subgraph::RunPlan(
    OrtKernelContext* context, const Turn& turn,
    const std::shared_ptr<const executor::LoadedPlan>& plan,
    executor::Tensors& tensors) {
  Outputs outputs(context, *device_, plan->plan, sized_outputs());
  GL_RETURN_IF_ERROR(outputs.Allocate(tensors.outputs));
  GL_RETURN_IF_ERROR(
      turn.stream_session->Queue(turn.caller, plan, tensors, turn.graph_id));
  return outputs.Deliver(tensors.outputs, *turn.stream_session);
}

absl::Status Subgraph::ReadInputs(OrtKernelContext* context, Call& call) const {
  call.inputs.resize(inputs_.size());
  call.tensors.inputs.clear();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const OrtValue* input = nullptr;
    GL_RETURN_IF_ERROR(
        FromOrt(Api().KernelContext_GetInput(context, i, &input)));
    if (input == nullptr ||
        !device_->Holds(EpApi().Value_GetMemoryDevice(input))) {
      return absl::InvalidArgumentError(absl::StrCat("input '", inputs_[i].name,
                                                     "' is not on device ",
                                                     device_->info().ordinal));
    }
    GL_ASSIGN_OR_RETURN(const TensorBytes bytes,
                        BytesAndDimsOf(input, call.inputs[i].dims));
    call.tensors.inputs.emplace_back(bytes.data, bytes.size);
  }
  return absl::OkStatus();
}

absl::Status Subgraph::FetchHostInputs(const StreamSession* stream_session,
                                       Call& call) const {
  if (host_inputs().empty()) return absl::OkStatus();
  const std::shared_ptr<LeasedStream> stream =
      stream_session == nullptr ? nullptr : stream_session->stream();
  call.host_values.resize(inputs_.size());
  bool must_wait = false;
  for (const int i : host_inputs()) {
    std::vector<std::byte>& value = call.host_values[i];
    const std::byte* const source = call.tensors.inputs[i].data();
    value.resize(call.tensors.inputs[i].size());
    call.inputs[i].value = value;
    if (is_model_input_[i] && RecallUpload(source, value)) continue;
    GL_RETURN_IF_ERROR(
        device_->Copy(value.data(), source, value.size(), stream.get()));
    must_wait = stream_session != nullptr;
  }
  return must_wait ? stream_session->timeline().Wait() : absl::OkStatus();
}

void Subgraph::NoteLatest(
    std::shared_ptr<const executor::LoadedPlan> plan,
    const std::shared_ptr<StreamSession>& stream_session) {
  const std::lock_guard lock(latest_mutex_);
  latest_plan_.swap(plan);
  latest_session_ = stream_session;
}

}  // namespace graphlease::plugin
