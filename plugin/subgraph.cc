#include "plugin/subgraph.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "plugin/graph/import.h"
#include "plugin/graph/tensor.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

// Plans are cheap to keep, and serve eager runs too.
constexpr size_t kMinCachedPlans = 64;

}  // namespace

absl::StatusOr<std::unique_ptr<Subgraph>> Subgraph::Create(
    const OrtGraph* graph, const OrtNode* fused_node, const Options& options,
    Device* device, Lanes* lanes) {
  const char* name = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().Node_GetName(fused_node, &name)));
  GL_ASSIGN_OR_RETURN(model::Graph imported,
                      ImportFusedGraph(graph, fused_node));
  GL_ASSIGN_OR_RETURN(
      model::Planner planner,
      model::Planner::Create(std::move(imported), options.planner));
  std::shared_ptr<executor::DeviceHeap> heap;
  if (lanes != nullptr) {
    GL_ASSIGN_OR_RETURN(heap, device->heap());
  }
  return std::unique_ptr<Subgraph>(new Subgraph(
      name, std::move(planner), std::move(heap),
      std::max(options.max_cached_graphs, kMinCachedPlans), device, lanes));
}

Subgraph::Subgraph(std::string name, model::Planner planner,
                   std::shared_ptr<executor::DeviceHeap> heap,
                   size_t max_cached_plans, Device* device, Lanes* lanes)
    : OrtNodeComputeInfo{},
      name_(std::move(name)),
      device_(device),
      lanes_(lanes),
      plans_(std::move(planner), std::move(heap), max_cached_plans),
      plan_inputs_(plans_.planner().graph().inputs.size()),
      host_values_(plan_inputs_.size()) {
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

SubgraphReport Subgraph::Report() {
  const std::lock_guard lock(mutex_);
  SubgraphReport report = {name_, plans_.planner().graph().nodes.size(),
                           plans_.stats(), latest_plan_};
  const std::shared_ptr<Lane> lane = latest_lane_.lock();
  if (lane != nullptr) report.graph = lane->runner->Inspect(*latest_plan_);
  return report;
}

absl::Status Subgraph::Run(OrtKernelContext* context) {
  const std::lock_guard lock(mutex_);
  void* stream = nullptr;
  std::shared_ptr<Lane> lane;
  if (lanes_ != nullptr) {
    GL_RETURN_IF_ERROR(
        FromOrt(Api().KernelContext_GetGPUComputeStream(context, &stream)));
    GL_ASSIGN_OR_RETURN(lane, lanes_->Select(stream));
  }
  GL_RETURN_IF_ERROR(ReadInputs(context));
  GL_RETURN_IF_ERROR(FetchHostInputs(lane.get()));
  GL_ASSIGN_OR_RETURN(latest_plan_, plans_.Get(plan_inputs_));
  latest_lane_ = lane;
  if (lane == nullptr) {
    return absl::UnimplementedError(
        "the plan-only device has made its plan and runs nothing: select a GPU "
        "to run the model");
  }
  GL_RETURN_IF_ERROR(MakeOutputs(context, latest_plan_->plan));
  const absl::Status queued =
      lane->runner->Run(latest_plan_, tensors_, lanes_->run_uses_graphs());
  // Even a failed run may have queued some of its steps.
  device_->uses().NoteWork(lane->timeline, addresses_);
  GL_RETURN_IF_ERROR(queued);
  // Where ONNX Runtime gives no stream, it will not wait for one either.
  return stream == nullptr ? lane->Finish() : absl::OkStatus();
}

absl::Status Subgraph::ReadInputs(OrtKernelContext* context) {
  const model::Graph& graph = plans_.planner().graph();
  tensors_.inputs.clear();
  addresses_.clear();
  for (size_t i = 0; i < plan_inputs_.size(); ++i) {
    const OrtValue* input = nullptr;
    GL_RETURN_IF_ERROR(
        FromOrt(Api().KernelContext_GetInput(context, i, &input)));
    if (input == nullptr ||
        !device_->Holds(EpApi().Value_GetMemoryDevice(input))) {
      return absl::InvalidArgumentError(
          absl::StrCat("input '", graph.values[graph.inputs[i]].name,
                       "' is not on device ", device_->info().ordinal));
    }
    GL_ASSIGN_OR_RETURN(plan_inputs_[i].dims, DimsOf(input));
    GL_ASSIGN_OR_RETURN(const TensorBytes bytes, BytesOf(input));
    tensors_.inputs.emplace_back(bytes.data, bytes.size);
    addresses_.push_back(bytes.data);
  }
  return absl::OkStatus();
}

absl::Status Subgraph::FetchHostInputs(const Lane* lane) {
  const std::vector<int>& positions = plans_.planner().host_inputs();
  if (positions.empty()) return absl::OkStatus();
  const std::shared_ptr<LeasedStream> stream =
      lane == nullptr ? nullptr : lane->stream.lock();
  for (const int i : positions) {
    std::vector<std::byte>& value = host_values_[i];
    value.resize(tensors_.inputs[i].size());
    GL_RETURN_IF_ERROR(device_->Copy(value.data(), tensors_.inputs[i].data(),
                                     value.size(), stream.get()));
    plan_inputs_[i].value = value;
  }
  return lane == nullptr ? absl::OkStatus() : lane->Finish();
}

absl::Status Subgraph::MakeOutputs(OrtKernelContext* context,
                                   const model::Plan& plan) {
  tensors_.outputs.clear();
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    const model::Dims& dims = plan.outputs[i].dims;
    OrtValue* output = nullptr;
    GL_RETURN_IF_ERROR(FromOrt(Api().KernelContext_GetOutput(
        context, i, dims.data(), dims.size(), &output)));
    GL_ASSIGN_OR_RETURN(const TensorBytes bytes, BytesOf(output));
    tensors_.outputs.emplace_back(bytes.data, bytes.size);
    addresses_.push_back(bytes.data);
  }
  return absl::OkStatus();
}

}  // namespace graphlease::plugin
