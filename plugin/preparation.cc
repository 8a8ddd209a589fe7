#include "plugin/preparation.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

bool IsFixed(const DeclaredInput& input) {
  return input.has_rank &&
         std::ranges::all_of(input.dims, [](int64_t n) { return n >= 0; });
}

bool Fits(const DeclaredInput& input, const Dims& dims) {
  const auto fits = [](int64_t declared, int64_t given) {
    return declared < 0 || declared == given;
  };
  return !input.has_rank || std::ranges::equal(input.dims, dims, fits);
}

// As "'ids' [batch,128]".
std::string Describe(const DeclaredInput& input) {
  std::vector<std::string> axes = input.symbols;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (input.dims[i] >= 0) axes[i] = absl::StrCat(input.dims[i]);
    if (axes[i].empty()) axes[i].push_back('?');
  }
  if (!input.has_rank) return absl::StrCat("'", input.name, "'");
  return absl::StrCat("'", input.name, "' [", absl::StrJoin(axes, ","), "]");
}

// What a request says about a model's inputs and its named axes.
class KnownShapes {
 public:
  static absl::StatusOr<KnownShapes> Of(
      const ShapeRequest& request, const std::vector<DeclaredInput>& inputs) {
    KnownShapes known;
    for (const auto& [name, dims] : request) {
      if (!name.empty()) GL_RETURN_IF_ERROR(known.Set(name, dims, inputs));
    }
    const auto others = request.find("");
    const auto fits = [&](const DeclaredInput& input) {
      return !request.contains(input.name) && !IsFixed(input) &&
             Fits(input, others->second);
    };
    for (const DeclaredInput& input : inputs) {
      if (others == request.end() || request.contains(input.name)) continue;
      // As with --shape, it serves those that it fits. If none, say why.
      if (IsFixed(input) && !std::ranges::all_of(inputs, IsFixed)) continue;
      if (!fits(input) && std::ranges::any_of(inputs, fits)) continue;
      GL_RETURN_IF_ERROR(known.SetInput(input, others->second));
    }
    for (const DeclaredInput& input : inputs) {
      if (known.Find(input)) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "the shape of input ", Describe(input), " is missing: add it"));
    }
    return known;
  }

  std::optional<Dims> Find(const DeclaredInput& value) const {
    if (const auto input = inputs_.find(value.name); input != inputs_.end()) {
      return input->second;
    }
    if (!value.has_rank) return std::nullopt;
    Dims dims = value.dims;
    for (size_t i = 0; i < dims.size(); ++i) {
      if (dims[i] >= 0) continue;
      const auto axis = axes_.find(value.symbols[i]);
      if (axis == axes_.end()) return std::nullopt;
      dims[i] = axis->second;
    }
    return dims;
  }

 private:
  absl::Status Set(const std::string& name, const Dims& dims,
                   const std::vector<DeclaredInput>& inputs) {
    const auto named = std::ranges::find(inputs, name, &DeclaredInput::name);
    if (named != inputs.end()) return SetInput(*named, dims);
    std::vector<std::string> choices;
    for (const DeclaredInput& input : inputs) {
      choices.push_back(Describe(input));
      if (std::ranges::count(input.symbols, name) == 0) continue;
      if (dims.size() != 1) {
        return absl::InvalidArgumentError(
            absl::StrCat("'", name, "' is an axis: give it one number"));
      }
      axes_[name] = dims[0];
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrCat("the model has no input or axis '", name,
                     "'; its inputs are ", absl::StrJoin(choices, ", ")));
  }

  absl::Status SetInput(const DeclaredInput& input, const Dims& dims) {
    if (!Fits(input, dims)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "input ", Describe(input), " cannot be ", model::FormatDims(dims)));
    }
    inputs_[input.name] = dims;
    // Like ONNX Runtime, it lets inputs disagree about an axis.
    for (size_t i = 0; i < input.symbols.size(); ++i) {
      if (!input.symbols[i].empty()) axes_.emplace(input.symbols[i], dims[i]);
    }
    return absl::OkStatus();
  }

  std::map<std::string, Dims> inputs_;
  std::map<std::string, int64_t> axes_;
};

// Each of a few conditions is prepared for both of its values.
bool AreFewConditions(const Subgraph& subgraph, const KnownShapes& known) {
  constexpr size_t kMaxConditions = 3;
  const model::Graph& graph = subgraph.graph();
  return subgraph.host_inputs().size() <= kMaxConditions &&
         std::ranges::all_of(subgraph.host_inputs(), [&](int i) {
           const std::optional<Dims> dims = known.Find(subgraph.inputs()[i]);
           return graph.values[graph.inputs[i]].type == DataType::kBool &&
                  dims && ElementCount(*dims) == 1;
         });
}

// A branch need not take the shapes for which another is chosen.
absl::Status PrepareBranches(Subgraph& subgraph,
                             std::vector<model::PlanInput> inputs) {
  static constexpr std::array kValues = {std::byte{0}, std::byte{1}};
  const std::vector<int>& conditions = subgraph.host_inputs();
  absl::Status refusal;
  bool has_plan = false;
  for (size_t bits = 0; bits < size_t{1} << conditions.size(); ++bits) {
    for (size_t i = 0; i < conditions.size(); ++i)
      inputs[conditions[i]].value =
          std::span(kValues).subspan(bits >> i & 1, 1);
    absl::Status status = subgraph.Prepare(inputs);
    if (!status.ok() && !absl::IsInvalidArgument(status) &&
        !absl::IsAborted(status))
      return status;
    has_plan |= status.ok();
    // Shapes that run stepwise are still ones that the model takes.
    if (absl::IsAborted(status)) refusal = status;
    refusal.Update(status);
  }
  return has_plan ? absl::OkStatus() : refusal;
}

// Fails with the reason why only a run can tell them.
absl::StatusOr<std::vector<model::PlanInput>> ShapesOf(
    const Subgraph& subgraph, const KnownShapes& known) {
  if (!AreFewConditions(subgraph, known)) {
    return absl::NotFoundError(absl::StrCat(
        "its shapes depend on the values of '",
        subgraph.inputs()[subgraph.host_inputs().front()].name, "'"));
  }
  std::vector<model::PlanInput> inputs;
  for (const DeclaredInput& input : subgraph.inputs()) {
    const std::optional<Dims> dims = known.Find(input);
    if (!dims) {
      return absl::NotFoundError(absl::StrCat(
          "the model does not declare the shape of ", Describe(input)));
    }
    inputs.push_back({*dims});
  }
  return inputs;
}

}  // namespace

void Preparation::NoteGraph(const OrtGraph* graph) {
  if (requests_.empty()) return;
  const OrtNode* parent = nullptr;
  const absl::Status asked = FromOrt(Api().Graph_GetParentNode(graph, &parent));
  if (!asked.ok()) {
    model_inputs_.emplace(asked);
  } else if (parent == nullptr) {
    model_inputs_ = DeclaredInputs(graph);
  }
}

absl::Status Preparation::Prepare(
    std::span<const std::unique_ptr<Subgraph>> subgraphs) {
  if (!model_inputs_) {
    for (const std::unique_ptr<Subgraph>& subgraph : subgraphs)
      conditional_.insert(subgraph.get());
    return absl::OkStatus();
  }
  const absl::StatusOr<std::vector<DeclaredInput>>& inputs = *model_inputs_;
  GL_RETURN_IF_ERROR(inputs.status());
  subgraphs = subgraphs.subspan(std::exchange(prepared_, subgraphs.size()));
  for (const ShapeRequest& request : requests_) {
    const absl::Status status = PrepareAll(request, *inputs, subgraphs);
    if (status.ok()) continue;
    return {status.code(),
            absl::StrCat("option 'prepare_shapes', at '",
                         FormatShapeList({request}), "': ", status.message())};
  }
  return absl::OkStatus();
}

void Preparation::PrepareBodies(
    std::span<const std::unique_ptr<Subgraph>> subgraphs) {
  if (prepared_ == subgraphs.size()) return;
  if (const absl::Status status = Prepare(subgraphs); !status.ok())
    Log(logger_, ORT_LOGGING_LEVEL_WARNING, std::string(status.message()));
}

absl::Status Preparation::PrepareAll(
    const ShapeRequest& request, const std::vector<DeclaredInput>& model_inputs,
    std::span<const std::unique_ptr<Subgraph>> subgraphs) {
  GL_ASSIGN_OR_RETURN(const KnownShapes known,
                      KnownShapes::Of(request, model_inputs));
  for (const std::unique_ptr<Subgraph>& subgraph : subgraphs) {
    const auto inputs = ShapesOf(*subgraph, known);
    const absl::Status status =
        inputs.ok() ? PrepareBranches(*subgraph, *inputs) : inputs.status();
    // A branch need not take the shapes for which another is chosen.
    if (inputs.ok() && !absl::IsAborted(status) &&
        !(absl::IsInvalidArgument(status) &&
          conditional_.contains(subgraph.get()))) {
      GL_RETURN_IF_ERROR(status);
    } else if (&request == &requests_.front()) {
      Log(logger_, ORT_LOGGING_LEVEL_WARNING,
          absl::StrCat("option 'prepare_shapes' leaves subgraph '",
                       subgraph->name(),
                       "' to its first runs: ", status.message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace graphlease::plugin
