#include "plugin/graph/stepwise.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "plugin/graph/tensor.h"
#include "src/base/status_macros.h"
#include "src/model/control_parts.h"
#include "src/model/layers/cuts.h"
#include "src/model/operators/branches.h"
#include "src/model/split/surgery.h"

namespace graphlease::plugin {
namespace {

using model::kNoValue;
using model::ValueId;

struct Tensor {
  DataType type = DataType::kFloat32;
  Dims dims;
  // It owns nothing for one of the node's inputs or outputs.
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

bool Overlap(const Tensor& a, const Tensor& b) {
  const auto begin = [](const Tensor& tensor) {
    return reinterpret_cast<uintptr_t>(tensor.data.get());
  };
  return a.data != nullptr && b.data != nullptr &&
         begin(a) < begin(b) + b.bytes() && begin(b) < begin(a) + a.bytes();
}

// By part, the values that no later part reads and that are no outputs.
std::vector<std::vector<ValueId>> FindLastUses(
    const model::Graph& graph, const std::vector<model::ControlPart>& parts) {
  std::vector<bool> is_read(graph.values.size());
  model::Mark(graph.outputs, is_read);
  std::vector<std::vector<ValueId>> last_uses(parts.size());
  for (size_t i = parts.size(); i-- > 0;) {
    for (const ValueId id : model::InputsOf(parts[i])) {
      if (id == kNoValue || is_read[id]) continue;
      is_read[id] = true;
      last_uses[i].push_back(id);
    }
  }
  return last_uses;
}

// Gives the tensor the memory of one of the node's outputs.
absl::StatusOr<std::byte*> PlaceInOutput(OrtKernelContext* context,
                                         size_t index, Tensor& tensor) {
  OrtValue* output = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().KernelContext_GetOutput(
      context, index, tensor.dims.data(), tensor.dims.size(), &output)));
  GL_ASSIGN_OR_RETURN(const TensorBytes to,
                      BytesOf(output, tensor.type, tensor.dims));
  tensor.data = {std::shared_ptr<void>(), to.data};
  return to.data;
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
  std::vector<std::vector<ValueId>> last_uses;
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

  // With the node's `context`, a part writes the node's outputs where it can,
  // so that a cache which is bound to an input is still updated in place.
  absl::StatusOr<TensorList> RunParts(Stepwise& stepwise,
                                      const TensorList& inputs,
                                      OrtKernelContext* context = nullptr) {
    GL_ASSIGN_OR_RETURN(const Parts* const cut, stepwise.parts());
    const model::Graph& graph = cut->graph;
    TensorList values(graph.values.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      values[graph.inputs[i]] = inputs[i];
    for (size_t i = 0; i < cut->parts.size(); ++i) {
      const model::ControlPart& part = cut->parts[i];
      GL_ASSIGN_OR_RETURN(const size_t piece, ChoosePiece(part, values));
      const Runnable& runnable = cut->runnables[i][piece];
      TensorList operands = Pick(values, part.pieces[piece].inputs);
      for (const ValueId id : cut->last_uses[i]) values[id] = {};
      const Place place = [&](size_t output,
                              Tensor& tensor) -> absl::StatusOr<std::byte*> {
        const size_t index =
            std::ranges::find(graph.outputs, part.outputs[output]) -
            graph.outputs.begin();
        if (context == nullptr || index == graph.outputs.size())
          return Allocate(tensor);
        GL_ASSIGN_OR_RETURN(std::byte* const data,
                            PlaceInOutput(context, index, tensor));
        const bool is_taken = std::ranges::any_of(
            values,
            [&tensor](const Tensor& live) { return Overlap(live, tensor); });
        if (is_taken) return Allocate(tensor);
        return data;
      };
      const bool is_loop =
          part.control != nullptr && part.control->op_type == "Loop";
      GL_ASSIGN_OR_RETURN(
          TensorList outputs,
          is_loop ? RunLoop(*part.control, runnable, std::move(operands))
                  : RunPiece(runnable, operands, place));
      for (size_t j = 0; j < outputs.size(); ++j) {
        if (part.outputs[j] != kNoValue)
          values[part.outputs[j]] = std::move(outputs[j]);
      }
    }
    return Pick(values, graph.outputs);
  }

  // Copies the results that are not in the node's outputs yet.
  absl::Status Deliver(OrtKernelContext* context, TensorList results) {
    std::vector<std::byte*> places;
    for (Tensor& result : results) {
      Tensor output = result;
      GL_ASSIGN_OR_RETURN(std::byte* const place,
                          PlaceInOutput(context, places.size(), output));
      places.push_back(place);
      // It is one of the inputs, to which another output may be bound.
      if (result.data.use_count() == 0 && result.data.get() != place) {
        GL_ASSIGN_OR_RETURN(
            result, CopyOf(result.type, result.dims, result.data.get()));
      }
    }
    for (size_t i = 0; i < results.size(); ++i)
      GL_RETURN_IF_ERROR(
          Copy(places[i], results[i].data.get(), results[i].bytes()));
    return absl::OkStatus();
  }

 private:
  // Finds memory for a piece's output of this position.
  using Place = std::function<absl::StatusOr<std::byte*>(size_t, Tensor&)>;

  absl::Status Copy(void* to, const void* from, size_t bytes) {
    return device_.Copy(to, from, bytes, stream_.get());
  }

  absl::StatusOr<size_t> ChoosePiece(const model::ControlPart& part,
                                     const TensorList& values) {
    if (part.pieces.size() == 1) return size_t{0};
    const model::Node& node = *part.control;
    GL_ASSIGN_OR_RETURN(
        const uint8_t holds,
        ReadScalar<uint8_t>(node, values[node.inputs[model::kIfCondition]]));
    return holds != 0 ? size_t{0} : size_t{1};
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
        CopyOf(DataType::kBool, model::DimsOfScalarInput(body, 1), &holds));
    const auto states = inputs.begin() + model::kFirstCarriedInput;
    std::vector<TensorList> scans(node.outputs.size() - carried);
    for (int64_t round = 0; round < count && holds != 0; ++round) {
      GL_ASSIGN_OR_RETURN(
          inputs[0],
          CopyOf(DataType::kInt64, model::DimsOfScalarInput(body, 0), &round));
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
                                      const TensorList& inputs,
                                      const Place& place = {}) {
    GL_ASSIGN_OR_RETURN(const auto plan, PlanFor(*runnable.plans, inputs));
    if (!plan->plan.why_stepwise.empty())
      return RunParts(*runnable.stepwise, inputs);
    executor::Tensors tensors;
    for (const Tensor& input : inputs)
      tensors.inputs.emplace_back(input.data.get(), input.bytes());
    const std::vector<int>& sized = runnable.plans->planner().sized_outputs();
    TensorList outputs;
    for (const model::TensorType& type : plan->plan.outputs) {
      const size_t i = outputs.size();
      const bool is_known =
          i + sized.size() < plan->plan.outputs.size() &&
          !std::ranges::binary_search(sized, static_cast<int>(i));
      Tensor& output = outputs.emplace_back(type.type, type.dims);
      GL_ASSIGN_OR_RETURN(std::byte* const data, place&& is_known
                                                     ? place(i, output)
                                                     : Allocate(output));
      tensors.outputs.emplace_back(data, output.bytes());
    }
    GL_RETURN_IF_ERROR(
        session_.Queue(turn_.caller, plan, tensors, turn_.graph_id));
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

  absl::StatusOr<Tensor> CopyOf(DataType type, Dims dims, const void* from) {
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
  cut->last_uses = FindLastUses(cut->graph, cut->parts);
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
  GL_ASSIGN_OR_RETURN(TensorList results, call.RunParts(*this, given, context));
  return call.Deliver(context, std::move(results));
}

}  // namespace graphlease::plugin
