#include "src/model/planner.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/base/status_macros.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/float16_fit.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/layers/cuts.h"
#include "src/model/layers/draft_by_layers.h"
#include "src/model/layers/layers.h"
#include "src/model/lowerer.h"
#include "src/model/operators/table.h"
#include "src/model/rewrites/clamped_norms.h"
#include "src/model/rewrites/concat_views.h"
#include "src/model/rewrites/legalize.h"
#include "src/model/rewrites/predicate_counts.h"
#include "src/model/rewrites/rewrites.h"
#include "src/model/rewrites/row_shuffles.h"
#include "src/model/scratch.h"
#include "src/model/splice.h"
#include "src/model/split/summed_inputs.h"
#include "src/model/stages.h"
#include "src/model/support.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

struct Pass {
  // Empty for one that cannot be switched off.
  std::string_view name;
  void (*apply)(Draft&, const PlannerOptions&);
};

// Patterns are matched while each elementwise step is still a single opcode.
// Types are settled before the epilogues and merges, which depend on them. The
// passes for a few rows come last, so that all shapes share their weights.
constexpr auto kPasses = std::to_array<Pass>({
    {"dead_steps", RemoveDeadSteps},
    {"group_norms", SplitGroupNorms},
    {"channels_last", KeepChannelsLast},
    {"patch_products", MakePatchProducts},
    {"gelu", FuseGelu},
    {"layer_norm", FuseNorms},
    {"attention", FuseAttention},
    {"grouped_heads", ShareGroupedHeads},
    {"padded_heads", PadHeads},
    {"outer_products", MultiplyOuterProducts},
    {"regular_gathers", SliceRegularGathers},
    {"joined_halves", JoinHalves},
    {"common_steps", ShareCommonSteps},
    {"", DefinePhases},
    {"integer_epilogue", FuseRescaling},
    {"quantize_pairs", FuseQuantizePairs},
    {"norm_affine", FuseNormAffine},
    {"norm_sum", FuseNormSums},
    {"", ApplyPrecision},
    {"product_epilogue", FuseEpilogues},
    {"approximate_gelu", AllowApproximateGelu},
    {"merged_products", MergeProducts},
    {"convolution_epilogue", FuseConvolutionEpilogues},
    {"", LegalizeConvolutions},
    {"predicate_counts", CountPredicates},
    {"elementwise_chains", FuseElementwiseChains},
    {"activations", FuseActivations},
    {"wide_reductions", WidenReductions},
    {"clamped_norms", FuseClamps},
    {"direct_writes", WriteDirectly},
    {"row_shuffles", GatherShuffledRows},
    {"output_buffers", KeepResultsInOutputs},
    {"column_major_weights", TransposeLargeWeights},
    {"row_products", MakeRowProducts},
    {"row_sums", FuseRowSums},
    {"row_norms", FuseRowNorms},
    {"row_gates", FuseRowGates},
    {"product_endings", FuseProductEndings},
    {"product_sums", FuseProductSums},
    {"rotary_prompts", FusePromptRotations},
    {"cached_attention", FuseCacheUpdates},
    {"rotary_attention", FuseRotations},
    {"head_norms", FuseHeadNorms},
});

// Works on the graph, before there is a draft; see FoldConstants().
constexpr std::string_view kConstantFolding = "constant_folding";
// No pass, but a way to apply them; see DraftByLayers().
constexpr std::string_view kRepeatedLayers = "repeated_layers";
// Spans layers, and comes last; see ViewConcatenations().
constexpr std::string_view kConcatViews = "concat_views";

bool IsEnabled(std::string_view rewrite, const PlannerOptions& options) {
  return rewrite.empty() ||
         std::ranges::none_of(options.disabled_rewrites,
                              [rewrite](const std::string& name) {
                                return name == rewrite || name == "all";
                              });
}

absl::Status CheckOptions(const PlannerOptions& options) {
  const std::vector<std::string_view> known = RewriteNames();
  for (const std::string& name : options.disabled_rewrites) {
    if (name != "all" && std::ranges::count(known, name) == 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          "there is no rewrite '", name, "'; choose all, or among ",
          absl::StrJoin(known, ", ",
                        [](std::string* text, std::string_view item) {
                          text->append(item);
                        })));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckHostTensor(const HostTensor& tensor,
                             const std::string& name) {
  if (!CheckDims(tensor.dims).ok() ||
      (tensor.data == nullptr && ElementCount(tensor.dims) > 0)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "constant '", name, "' has no bytes or an unusable shape"));
  }
  return absl::OkStatus();
}

absl::Status CheckGraph(const Graph& graph) {
  GL_RETURN_IF_ERROR(ValidateGraph(graph));
  const std::vector<absl::Status> verdicts = CheckSupport(graph);
  for (size_t i = 0; i < verdicts.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (!verdicts[i].ok())
      return absl::UnimplementedError(
          absl::StrCat(DescribeNode(node), ": ", verdicts[i].message()));
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* tensor = std::get_if<HostTensor>(&attribute))
        GL_RETURN_IF_ERROR(CheckHostTensor(*tensor, node.name));
    }
  }
  const std::vector<int> stages = FindStages(graph);
  if (const auto later = std::ranges::find(stages, 1); later != stages.end()) {
    return absl::UnimplementedError(absl::StrCat(
        DescribeNode(graph.nodes[later - stages.begin()]),
        ": its shape depends on a value that is computed on the device"));
  }
  for (const ValueId id : graph.inputs) {
    if (!graph.values[id].type.has_value()) {
      return absl::UnimplementedError(
          absl::StrCat("input '", graph.values[id].name,
                       "' is not a tensor of a supported type"));
    }
  }
  for (const Value& value : graph.values) {
    if (!value.constant.has_value()) continue;
    GL_RETURN_IF_ERROR(CheckHostTensor(*value.constant, value.name));
    if (value.type != value.constant->type) {
      return absl::InvalidArgumentError(absl::StrCat(
          "constant '", value.name, "' is not of the type declared"));
    }
  }
  return absl::OkStatus();
}

void NoteFloat16Fits(Graph& graph) {
  const auto note = [](HostTensor& tensor) {
    if (tensor.type == DataType::kFloat32)
      tensor.fit = FitOf(tensor.data.get(), ElementCount(tensor.dims));
  };
  for (Value& value : graph.values) {
    if (value.constant.has_value()) note(*value.constant);
  }
  for (Node& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      if (auto* tensor = std::get_if<HostTensor>(&attribute)) note(*tensor);
    }
  }
}

// Gives the positions of the outputs whose shapes it has made outputs too.
std::vector<int> AddShapeOutputs(Graph& graph) {
  const std::vector<int> producers = FindProducers(graph);
  std::vector<int> sized;
  const int count = static_cast<int>(graph.outputs.size());
  for (int i = 0; i < count; ++i) {
    const ValueId id = graph.outputs[i];
    if (producers[id] < 0) continue;
    Node& node = graph.nodes[producers[id]];
    if (FindOperator(node)->result != Result::kSizedByData) continue;
    if (node.outputs.size() == 1) {
      node.outputs.push_back(static_cast<ValueId>(graph.values.size()));
      graph.values.push_back(
          {graph.values[id].name + ":shape", DataType::kInt64});
    }
    graph.outputs.push_back(node.outputs[1]);
    sized.push_back(i);
  }
  return sized;
}

// Moves the steps into `plan`, with the buffers that they use.
void Finish(Draft& draft, Plan& plan) {
  std::vector<BufferId> new_ids(draft.buffers.size(), -1);
  const auto adopt = [&](View& view) {
    BufferId& id = new_ids[view.buffer];
    if (id < 0) {
      id = static_cast<BufferId>(plan.buffers.size());
      const DraftBuffer& source = draft.buffers[view.buffer];
      plan.buffers.push_back(
          {.kind = source.kind,
           .index = source.index,
           .bytes = static_cast<size_t>(source.count * SizeOf(source.type)),
           .narrowed = source.narrowed});
      if (source.kind == BufferKind::kWeight) {
        plan.buffers.back().index = static_cast<int>(plan.weights.size());
        plan.weights.push_back(draft.Recipe(view.buffer));
      }
    }
    view.buffer = id;
  };
  plan.steps = std::move(draft.steps);
  plan.steps.shrink_to_fit();
  for (Step& step : plan.steps) {
    for (View* view : Reads(step.operation)) adopt(*view);
    for (View* view : Writes(step.operation)) adopt(*view);
  }
}

// By step: whether it is in a conditional's body.
std::vector<bool> FindConditionalSteps(const Plan& plan) {
  std::vector<bool> is_inside(plan.steps.size());
  for (auto place = is_inside.begin(); const Step& step : plan.steps) {
    ++place;
    if (const auto* conditional = std::get_if<Conditional>(&step.operation))
      std::fill_n(place, conditional->body_steps + conditional->else_steps,
                  true);
  }
  return is_inside;
}

std::vector<InPlaceUpdate> FindInPlaceUpdates(const Plan& plan) {
  const std::vector<bool> is_conditional = FindConditionalSteps(plan);
  std::vector<InPlaceUpdate> updates;
  std::vector<int> reads_from_here(plan.buffers.size());
  const auto consider = [&](View data, const View& out) {
    const Buffer& from = plan.buffers[data.buffer];
    const Buffer& to = plan.buffers[out.buffer];
    const bool is_last_read = reads_from_here[data.buffer] == 1;
    data.buffer = out.buffer;
    if (from.kind == BufferKind::kInput && to.kind == BufferKind::kOutput &&
        is_last_read && from.bytes == to.bytes &&
        std::cmp_equal(data.count() * SizeOf(data.type), to.bytes) &&
        SameElements(data, out))
      updates.push_back({from.index, to.index});
  };
  for (const Step& step : plan.steps | std::views::reverse) {
    for (const View* view : Reads(step.operation))
      ++reads_from_here[view->buffer];
    // The other branch may write that output in any way.
    if (is_conditional[&step - plan.steps.data()]) continue;
    if (const auto* scatter = std::get_if<Scatter>(&step.operation))
      consider(scatter->data, scatter->out);
    if (const auto* cached = std::get_if<CachedAttention>(&step.operation)) {
      consider(cached->keys->past, cached->keys->present);
      consider(cached->values->past, cached->values->present);
    }
    if (const auto* rotary = std::get_if<RotaryEmbedding>(&step.operation)) {
      for (size_t i = 0; i < rotary->parts.size(); ++i) {
        if (const std::optional<View>& past = rotary->parts[i].past)
          consider(*past, rotary->OutOf(i));
      }
    }
  }
  return updates;
}

void MarkIdleCaches(Plan& plan) {
  const auto is_bound = [&plan](const CacheUpdate& cache) {
    return plan.buffers[cache.past.buffer].kind == BufferKind::kInput &&
           plan.buffers[cache.present.buffer].kind == BufferKind::kOutput;
  };
  // The buffer of the latest such step's lengths, or -1 if it has none.
  std::optional<BufferId> settled;
  for (Step& step : plan.steps) {
    auto* cached = std::get_if<CachedAttention>(&step.operation);
    if (cached == nullptr) continue;
    const Boxed<AttentionExtras>& extras = cached->extras;
    const BufferId lengths =
        extras && extras->lengths ? extras->lengths->buffer : -1;
    cached->caches_are_idle = settled == lengths && is_bound(*cached->keys) &&
                              is_bound(*cached->values);
    settled = lengths;
  }
}

}  // namespace

std::vector<std::string_view> RewriteNames() {
  std::vector<std::string_view> names = {kConstantFolding, kRepeatedLayers};
  for (const Pass& pass : kPasses) {
    if (!pass.name.empty()) names.push_back(pass.name);
  }
  names.push_back(kConcatViews);
  return names;
}

absl::StatusOr<Planner> Planner::Create(Graph graph, PlannerOptions options,
                                        size_t max_constant_bytes) {
  GL_RETURN_IF_ERROR(CheckOptions(options));
  GL_RETURN_IF_ERROR(CheckGraph(graph));
  if (options.precision == Precision::kFloat16) NoteFloat16Fits(graph);
  return Planner(std::move(graph), std::move(options), max_constant_bytes);
}

Planner::Planner(Graph graph, PlannerOptions options, size_t max_constant_bytes)
    : sized_outputs_(AddShapeOutputs(graph)),
      graph_(std::make_shared<Graph>(graph)),
      derivation_(Derivation::SplitFrom(graph)),
      folds_(std::make_shared<std::map<ValueId, Fold>>(FoldConstants(
          graph,
          IsEnabled(kConstantFolding, options) ? max_constant_bytes : 0))),
      lowerer_(std::make_shared<Lowerer>(std::move(graph))),
      options_(std::move(options)),
      host_inputs_(HostInputs(*graph_)),
      key_inputs_(HostInputs(lowerer_->graph())),
      summed_inputs_(FindSummedInputs(lowerer_->graph())),
      cache_lengths_(lowerer_->graph()),
      layers_(std::make_shared<std::vector<Layer>>(
          IsEnabled(kRepeatedLayers, options_) ? FindRepeatedLayers(*lowerer_)
                                               : std::vector<Layer>())) {}

size_t Planner::constant_bytes() const {
  return ConstantBytes(lowerer_->graph());
}

absl::StatusOr<Plan> Planner::MakePlan(
    std::span<const PlanInput> inputs) const {
  DerivedInputs storage;
  GL_ASSIGN_OR_RETURN(inputs, Derive(inputs, storage));
  return MakePlanOfDerived(inputs);
}

absl::StatusOr<std::span<const PlanInput>> Planner::Derive(
    std::span<const PlanInput> inputs, DerivedInputs& storage) const {
  if (inputs.size() != graph_->inputs.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the graph takes ", graph_->inputs.size(), " inputs, not ",
                     inputs.size()));
  }
  if (derivation_.has_value()) {
    GL_ASSIGN_OR_RETURN(storage, derivation_->Apply(inputs));
  } else if (cache_lengths_.empty() && summed_inputs_.empty()) {
    return inputs;
  } else {
    storage.inputs.assign(inputs.begin(), inputs.end());
  }
  cache_lengths_.Settle(storage);
  for (const int i : summed_inputs_) {
    Dims& dims = storage.inputs[i].dims;
    if (dims.size() != 2) {
      return absl::InvalidArgumentError(absl::StrCat(
          "input '", graph_->values[graph_->inputs[i]].name, "' has shape ",
          FormatDims(dims), ", and is declared with two dimensions"));
    }
    dims[1] = std::min<int64_t>(dims[1], 1);
  }
  return std::span<const PlanInput>(storage.inputs);
}

absl::StatusOr<Plan> Planner::MakePlanOfDerived(
    std::span<const PlanInput> inputs) const {
  const auto rewrite = [this](Draft& draft) {
    for (const Pass& pass : kPasses) {
      if (IsEnabled(pass.name, options_)) pass.apply(draft, options_);
    }
    LegalizeProducts(draft);
  };
  Draft draft;
  std::optional<std::vector<TensorType>> outputs;
  if (!layers_->empty())
    outputs = DraftByLayers(*lowerer_, *layers_, inputs, rewrite, draft);
  if (!outputs.has_value()) {
    draft = {};
    GL_ASSIGN_OR_RETURN(outputs, lowerer_->LowerGraph(inputs, draft));
    rewrite(draft);
  }
  const auto finish = [this](Draft& rewritten) {
    if (IsEnabled(kConcatViews, options_)) ViewConcatenations(rewritten);
  };
  finish(draft);
  SpliceBodies(draft, [&](Draft& body) {
    rewrite(body);
    finish(body);
  });
  Plan plan = {.outputs = *std::move(outputs)};
  Finish(draft, plan);
  plan.in_place_updates = FindInPlaceUpdates(plan);
  MarkIdleCaches(plan);
  GL_RETURN_IF_ERROR(PackScratch(plan));
  return plan;
}

}  // namespace graphlease::model
