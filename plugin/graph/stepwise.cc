#include "plugin/graph/stepwise.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "plugin/graph/tensor.h"
#include "src/base/status_macros.h"
#include "src/model/layers/cuts.h"
#include "src/model/operators/branches.h"
#include "src/model/split/control_parts.h"

namespace graphlease::plugin {
namespace {

using model::kNoValue;
using model::ValueId;

struct Tensor {
  DataType type = DataType::kFloat32;
  Dims dims;
  // It owns nothing for one of the node's inputs.
  std::shared_ptr<const std::byte> data;

  size_t bytes() const { return ElementCount(dims) * SizeOf(type); }
};
using TensorList = std::vector<Tensor>;

// The graph as the planner was given it.
model::Graph WithoutShapeOutputs(const model::Planner& planner) {
  model::Graph graph = planner.graph();
  const std::vector<int> producers = model::FindProducers(graph);
  for (const int i : planner.sized_outputs()) {
    graph.nodes[producers[graph.outputs[i]]].outputs.resize(1);
    graph.outputs.pop_back();
  }
  return graph;
}

TensorList Pick(const TensorList& values, const std::vector<ValueId>& ids) {
  TensorList picked;
  picked.reserve(ids.size());
  for (const ValueId id : ids)
    picked.push_back(id == kNoValue ? Tensor() : values[id]);
  return picked;
}

}  // namespace

// A piece is one plan where it can be, and is cut again where it cannot.
struct Stepwise::Runnable {
  std::unique_ptr<executor::PlanCache> plans;
  std::unique_ptr<Stepwise> stepwise;
};

struct Stepwise::Parts {
  model::Graph graph;
  std::vector<model::ControlPart> parts;
  // By part and piece.
  std::vector<std::vector<Runnable>> runnables;
};

// The state of one Run().
class Stepwise::Call {
 public:
  Call(Device& device, const Turn& turn, OrtAllocator* allocator)
      : device_(device),
        turn_(turn),
        session_(*turn.stream_session),
        stream_(session_.stream()),
        allocator_(allocator) {}

  absl::StatusOr<TensorList> RunParts(Stepwise& stepwise,
                                      const TensorList& inputs) {
    GL_ASSIGN_OR_RETURN(const Parts* const cut, stepwise.parts());
    TensorList values(cut->graph.values.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      values[cut->graph.inputs[i]] = inputs[i];
    for (size_t i = 0; i < cut->parts.size(); ++i) {
      const model::ControlPart& part = cut->parts[i];
      GL_ASSIGN_OR_RETURN(TensorList outputs,
                          RunPart(part, cut->runnables[i], values));
      for (size_t j = 0; j < outputs.size(); ++j) {
        if (part.outputs[j] != kNoValue)
          values[part.outputs[j]] = std::move(outputs[j]);
      }
    }
    return Pick(values, cut->graph.outputs);
  }

  absl::Status Copy(void* to, const void* from, size_t bytes) {
    return bytes == 0 ? absl::OkStatus()
                      : device_.Copy(to, from, bytes, stream_.get());
  }

 private:
  absl::StatusOr<TensorList> RunPart(const model::ControlPart& part,
                                     const std::vector<Runnable>& runnables,
                                     const TensorList& values) {
    size_t piece = 0;
    if (part.control != nullptr && part.control->op_type == "Loop") {
      return RunLoop(*part.control, runnables[0],
                     Pick(values, part.pieces[0].inputs));
    }
    if (part.control != nullptr) {
      const model::Node& node = *part.control;
      GL_ASSIGN_OR_RETURN(
          const uint8_t holds,
          ReadScalar<uint8_t>(node, values[node.inputs[model::kIfCondition]]));
      piece = holds != 0 ? 0 : 1;
    }
    return RunPiece(runnables[piece], Pick(values, part.pieces[piece].inputs));
  }

  absl::StatusOr<TensorList> RunLoop(const model::Node& node,
                                     const Runnable& runnable,
                                     TensorList inputs) {
    const model::Branch& body = model::BranchOf(node, "body");
    const size_t carried = body.declared_inputs - model::kFirstCarriedInput;
    int64_t count = std::numeric_limits<int64_t>::max();
    uint8_t holds = 1;
    if (model::IsGiven(node, model::kLoopCount)) {
      GL_ASSIGN_OR_RETURN(count, ReadScalar<int64_t>(node, inputs[0]));
    }
    if (model::IsGiven(node, model::kLoopCondition)) {
      GL_ASSIGN_OR_RETURN(holds, ReadScalar<uint8_t>(node, inputs[1]));
    }
    GL_ASSIGN_OR_RETURN(
        inputs[1],
        Upload(DataType::kBool, model::DimsOfScalarInput(body, 1), &holds));
    const auto states = inputs.begin() + model::kFirstCarriedInput;
    std::vector<TensorList> scans(node.outputs.size() - carried);
    for (int64_t round = 0; round < count && holds != 0; ++round) {
      GL_ASSIGN_OR_RETURN(
          inputs[0],
          Upload(DataType::kInt64, model::DimsOfScalarInput(body, 0), &round));
      GL_ASSIGN_OR_RETURN(const TensorList outputs, RunPiece(runnable, inputs));
      std::copy_n(outputs.begin() + 1, carried, states);
      for (size_t i = 0; i < scans.size(); ++i)
        scans[i].push_back(outputs[1 + carried + i]);
      GL_ASSIGN_OR_RETURN(holds, ReadScalar<uint8_t>(node, outputs[0]));
    }
    TensorList results(states, states + static_cast<ptrdiff_t>(carried));
    for (const TensorList& rows : scans) {
      const int output = static_cast<int>(1 + results.size());
      GL_ASSIGN_OR_RETURN(results.emplace_back(), Stack(node, output, rows));
    }
    return results;
  }

  // `output` is the position among those of the Loop's body.
  absl::StatusOr<Tensor> Stack(const model::Node& node, int output,
                               const TensorList& rows) {
    const model::Branch& body = model::BranchOf(node, "body");
    const model::Value& value = body.graph.values[body.graph.outputs[output]];
    if (rows.empty())
      return Tensor{value.type.value(), model::DimsOfEmptyScan(body, output)};
    Tensor all = {rows[0].type, rows[0].dims};
    all.dims.insert(all.dims.begin(), std::ssize(rows));
    GL_ASSIGN_OR_RETURN(std::byte * next, Allocate(all));
    for (const Tensor& row : rows) {
      if (row.dims != rows[0].dims) {
        return absl::InvalidArgumentError(
            absl::StrCat(model::DescribeNode(node), ": its rounds give '",
                         value.name, "' different shapes"));
      }
      GL_RETURN_IF_ERROR(Copy(next, row.data.get(), row.bytes()));
      next += row.bytes();
    }
    return all;
  }

  absl::StatusOr<TensorList> RunPiece(const Runnable& runnable,
                                      const TensorList& inputs) {
    GL_ASSIGN_OR_RETURN(const auto plan, PlanFor(*runnable.plans, inputs));
    if (!plan->plan.why_stepwise.empty())
      return RunParts(*runnable.stepwise, inputs);
    executor::Tensors tensors;
    for (const Tensor& input : inputs)
      tensors.inputs.emplace_back(input.data.get(), input.bytes());
    TensorList outputs;
    for (const model::TensorType& type : plan->plan.outputs) {
      Tensor& output = outputs.emplace_back(type.type, type.dims);
      GL_ASSIGN_OR_RETURN(std::byte* const data, Allocate(output));
      tensors.outputs.emplace_back(data, output.bytes());
    }
    GL_RETURN_IF_ERROR(
        session_.Queue(turn_.caller, plan, tensors, turn_.graph_id));
    const std::vector<int>& sized = runnable.plans->planner().sized_outputs();
    for (auto i = sized.rbegin(); i != sized.rend(); ++i) {
      Dims& dims = outputs[*i].dims;
      dims.resize(ElementCount(outputs.back().dims));
      GL_RETURN_IF_ERROR(Download(outputs.back(), dims.data()));
      outputs.pop_back();
    }
    return outputs;
  }

  absl::StatusOr<std::shared_ptr<const executor::LoadedPlan>> PlanFor(
      executor::PlanCache& plans, const TensorList& inputs) {
    std::vector<model::PlanInput> shapes;
    shapes.reserve(inputs.size());
    for (const Tensor& input : inputs) shapes.push_back({input.dims});
    std::vector<std::vector<std::byte>> values;
    for (const int i : plans.planner().host_inputs()) {
      std::vector<std::byte>& value = values.emplace_back(inputs[i].bytes());
      GL_RETURN_IF_ERROR(Download(inputs[i], value.data()));
      shapes[i].value = value;
    }
    return plans.Get(shapes);
  }

  // The allocator keeps a block from others until the work on it is over.
  absl::StatusOr<std::byte*> Allocate(Tensor& tensor) {
    if (tensor.bytes() == 0) return nullptr;
    void* memory = nullptr;
    GL_RETURN_IF_ERROR(
        FromOrt(Api().AllocatorAlloc(allocator_, tensor.bytes(), &memory)));
    if (memory == nullptr) {
      return absl::ResourceExhaustedError(
          absl::StrCat("there is no room for a tensor of ", tensor.bytes(),
                       " bytes, for the reason in the log"));
    }
    auto* const data = static_cast<std::byte*>(memory);
    tensor.data.reset(data, [allocator = allocator_](std::byte* block) {
      FromOrt(Api().AllocatorFree(allocator, block)).IgnoreError();
    });
    return data;
  }

  absl::StatusOr<Tensor> Upload(DataType type, Dims dims, const void* from) {
    Tensor tensor = {type, std::move(dims)};
    GL_ASSIGN_OR_RETURN(std::byte* const data, Allocate(tensor));
    GL_RETURN_IF_ERROR(Copy(data, from, tensor.bytes()));
    return tensor;
  }

  absl::Status Download(const Tensor& tensor, void* to) {
    GL_RETURN_IF_ERROR(Copy(to, tensor.data.get(), tensor.bytes()));
    return session_.timeline().Wait();
  }

  template <typename T>
  absl::StatusOr<T> ReadScalar(const model::Node& node, const Tensor& tensor) {
    if (ElementCount(tensor.dims) != 1 || tensor.bytes() != sizeof(T)) {
      return absl::InvalidArgumentError(absl::StrCat(
          model::DescribeNode(node),
          ": a condition must be one bool and a trip count one int64, not ",
          NameOf(tensor.type), model::FormatDims(tensor.dims)));
    }
    T value = 0;
    GL_RETURN_IF_ERROR(Download(tensor, &value));
    return value;
  }

  Device& device_;
  const Turn& turn_;
  StreamSession& session_;
  const std::shared_ptr<LeasedStream> stream_;
  OrtAllocator* const allocator_;
};

Stepwise::Stepwise(const model::Planner& planner, MakePlans make_plans)
    : planner_(planner), make_plans_(std::move(make_plans)) {}

Stepwise::~Stepwise() = default;

absl::StatusOr<const Stepwise::Parts*> Stepwise::parts() {
  const std::lock_guard lock(mutex_);
  if (parts_ != nullptr) return parts_.get();
  auto cut = std::make_unique<Parts>(WithoutShapeOutputs(planner_));
  cut->parts = model::CutAtControlFlow(cut->graph);
  for (model::ControlPart& part : cut->parts) {
    std::vector<Runnable>& runnables = cut->runnables.emplace_back();
    for (model::Piece& piece : part.pieces) {
      Runnable& runnable = runnables.emplace_back();
      GL_ASSIGN_OR_RETURN(runnable.plans, make_plans_(std::move(piece.graph)));
      runnable.stepwise =
          std::make_unique<Stepwise>(runnable.plans->planner(), make_plans_);
    }
  }
  parts_ = std::move(cut);
  return parts_.get();
}

absl::Status Stepwise::Run(OrtKernelContext* context, Device& device,
                           const Turn& turn,
                           std::span<const model::PlanInput> shapes,
                           std::span<const std::span<const std::byte>> inputs) {
  OrtAllocator* allocator = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().KernelContext_GetAllocator(
      context, device.memory_info(), &allocator)));
  const OrtPtr<OrtAllocator> owned(allocator, Api().ReleaseAllocator);
  const model::Graph& graph = planner_.graph();
  TensorList given;
  for (size_t i = 0; i < inputs.size(); ++i) {
    given.push_back({graph.values[graph.inputs[i]].type.value(),
                     shapes[i].dims,
                     {std::shared_ptr<void>(), inputs[i].data()}});
  }
  Call call(device, turn, allocator);
  GL_ASSIGN_OR_RETURN(const TensorList results, call.RunParts(*this, given));
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& result = results[i];
    OrtValue* output = nullptr;
    GL_RETURN_IF_ERROR(FromOrt(Api().KernelContext_GetOutput(
        context, i, result.dims.data(), result.dims.size(), &output)));
    GL_ASSIGN_OR_RETURN(const TensorBytes to,
                        BytesOf(output, result.type, result.dims));
    GL_RETURN_IF_ERROR(call.Copy(to.data, result.data.get(), to.size));
  }
  return absl::OkStatus();
}

}  // namespace graphlease::plugin
