#include "plugin/options/options.h"

#include <algorithm>
#include <limits>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "src/base/status_macros.h"
#include "src/kernels/launch/cards.h"

namespace graphlease::plugin {
namespace {

// The overloads here follow those of values.h.
using plugin::Parse;

absl::Status Parse(const std::string& text, std::optional<int>& ordinal) {
  uint64_t value = 0;
  if (!Parse(text, value).ok() || value > std::numeric_limits<int>::max()) {
    return absl::InvalidArgumentError("a CUDA device number, such as 0");
  }
  ordinal = static_cast<int>(value);
  return absl::OkStatus();
}

absl::Status Parse(const std::string& text, model::Precision& precision) {
  const std::string name = Normalized(text);
  if (name == "model") {
    precision = model::Precision::kModel;
  } else if (name == "fp16" || name == "float16" || name == "half") {
    precision = model::Precision::kFloat16;
  } else if (name == "bf16" || name == "bfloat16") {
    precision = model::Precision::kBFloat16;
  } else {
    return absl::InvalidArgumentError(
        "model (the model's own types, so fp32 for an fp32 model), fp16 or "
        "bf16");
  }
  return absl::OkStatus();
}

absl::Status Parse(const std::string& text,
                   std::vector<std::string>& rewrites) {
  if (Normalized(text) == "none") return absl::OkStatus();
  const std::vector<std::string_view> names = model::RewriteNames();
  const std::vector<std::string> known(names.begin(), names.end());
  rewrites = absl::StrSplit(Normalized(text), absl::ByAnyChar(", "),
                            absl::SkipEmpty());
  for (const std::string& name : rewrites) {
    if (name != "all" && std::ranges::count(known, name) == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("all, none, or some of ", absl::StrJoin(known, ", ")));
    }
  }
  return absl::OkStatus();
}

absl::Status Parse(const std::string& text, std::vector<ShapeRequest>& list) {
  GL_ASSIGN_OR_RETURN(list, ParseShapeList(text));
  return absl::OkStatus();
}

absl::Status Parse(const std::string& text, CardName& card) {
  if (Normalized(text) == "auto") return absl::OkStatus();
  card.text = text;
  absl::Status known = kernels::CardNamed(text).status();
  if (known.ok()) return known;
  return absl::InvalidArgumentError(absl::StrCat("auto, or ", known.message()));
}

std::string Format(const CardName& card) {
  return card.text.empty() ? "auto" : card.text;
}
std::string Format(ByteCount count) { return absl::StrCat(count.bytes); }
std::string Format(const std::vector<ShapeRequest>& list) {
  return FormatShapeList(list);
}
std::string Format(bool value) { return value ? "1" : "0"; }
std::string Format(uint64_t value) { return absl::StrCat(value); }
std::string Format(std::optional<int> ordinal) {
  return absl::StrCat(ordinal.value_or(0));
}
std::string Format(model::Precision precision) {
  if (precision == model::Precision::kModel) return "model";
  return precision == model::Precision::kFloat16 ? "fp16" : "bf16";
}
std::string Format(const std::vector<std::string>& rewrites) {
  return rewrites.empty() ? "none" : absl::StrJoin(rewrites, ",");
}

struct Option {
  const char* name;
  absl::Status (*parse)(const std::string& text, Options& options);
  // Null for an option that has no effect.
  std::string (*format)(const Options& options);
};

// The option kept in the member of Options that `kPath` leads to.
template <auto... kPath>
constexpr Option Member(const char* name) {
  return {name,
          [](const std::string& text, Options& options) {
            return Parse(text, (options.*....*kPath));
          },
          [](const Options& options) { return Format((options.*....*kPath)); }};
}

template <typename Value>
absl::Status Check(const std::string& text, Options& /*options*/) {
  Value value = {};
  return Parse(text, value);
}

// The CUDA provider takes an enumerator's name or its number.
absl::Status CheckChoice(const std::string& text,
                         const std::vector<std::string>& names) {
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string choice = Normalized(text);
    if (choice == Normalized(names[i]) || choice == absl::StrCat(i)) {
      return absl::OkStatus();
    }
  }
  return absl::InvalidArgumentError(
      absl::StrCat("one of ", absl::StrJoin(names, ", ")));
}

absl::Status CheckArenaStrategy(const std::string& text, Options& /*options*/) {
  return CheckChoice(text, {"kNextPowerOfTwo", "kSameAsRequested"});
}

absl::Status CheckConvolutionSearch(const std::string& text,
                                    Options& /*options*/) {
  return CheckChoice(text, {"EXHAUSTIVE", "HEURISTIC", "DEFAULT"});
}

// The CUDA provider lists these as 0 when they are not set.
absl::Status CheckNoAllocator(const std::string& text, Options& /*options*/) {
  uint64_t address = 0;
  if (Parse(text, address).ok() && address == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "0, or leave it out. An external allocator is not supported, because it "
      "could hand out memory that a graph in flight still uses; bind its "
      "buffers as inputs and outputs instead");
}

using model::PlannerOptions;

constexpr Option kOptions[] = {
    Member<&Options::planner, &PlannerOptions::approximate_gelu>(
        "approximate_gelu"),
    Member<&Options::card>("card"),
    Member<&Options::device_id>("device_id"),
    Member<&Options::planner, &PlannerOptions::disabled_rewrites>(
        "disable_rewrites"),
    Member<&Options::enable_cuda_graph>("enable_cuda_graph"),
    Member<&Options::enable_cudnn>("enable_cudnn"),
    Member<&Options::gpu_mem_limit>("gpu_mem_limit"),
    Member<&Options::has_user_compute_stream>("has_user_compute_stream"),
    Member<&Options::max_cached_graphs>("max_cached_graphs"),
    Member<&Options::planner, &PlannerOptions::precision>("precision"),
    Member<&Options::prepare_shapes>("prepare_shapes"),
    Member<&Options::require_lease>("require_lease"),
    Member<&Options::use_ep_level_unified_stream>(
        "use_ep_level_unified_stream"),
    Member<&Options::planner, &PlannerOptions::use_tf32>("use_tf32"),
    Member<&Options::user_compute_stream>("user_compute_stream"),
    Member<&Options::validate>("validate"),

    {"arena_extend_strategy", CheckArenaStrategy},
    {"cudnn_conv1d_pad_to_nc1d", Check<bool>},
    {"cudnn_conv_algo", CheckConvolutionSearch},
    {"cudnn_conv_algo_search", CheckConvolutionSearch},
    {"cudnn_conv_use_max_workspace", Check<bool>},
    {"do_copy_in_default_stream", Check<bool>},
    {"enable_skip_layer_norm_strict_mode", Check<bool>},
    {"external_data_loader_reading_threads", Check<uint64_t>},
    {"fuse_conv_bias", Check<bool>},
    {"gpu_external_alloc", CheckNoAllocator},
    {"gpu_external_empty_cache", CheckNoAllocator},
    {"gpu_external_free", CheckNoAllocator},
    {"min_num_runs_before_cuda_graph_capture", Check<uint64_t>},
    {"prefer_nhwc", Check<bool>},
    {"prefer_nhwc_layout", Check<bool>},
    {"sdpa_kernel", Check<int64_t>},
    {"tunable_op_enable", Check<bool>},
    {"tunable_op_max_tuning_duration_ms", Check<int64_t>},
    {"tunable_op_tuning_enable", Check<bool>},
};

absl::Status ParseOption(const std::string& name, const std::string& text,
                         Options& options) {
  const std::string key = Normalized(name);
  std::vector<std::string> known;
  for (const Option& option : kOptions) {
    if (option.format != nullptr) known.emplace_back(option.name);
    if (key != option.name) continue;
    if (option.format == nullptr) options.ignored.push_back(key);
    absl::Status parsed = option.parse(text, options);
    if (parsed.ok()) return parsed;
    return absl::InvalidArgumentError(absl::StrCat(
        "option '", key, "' cannot be '", text, "': give ", parsed.message()));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "there is no option '", name, "'; the options are ",
      absl::StrJoin(known, ", "), ", and the CUDA provider's tuning options"));
}

}  // namespace

std::optional<cudaStream_t> Options::user_stream() const {
  if (!has_user_compute_stream) return std::nullopt;
  if (user_compute_stream == 0) return cudaStreamLegacy;
  return reinterpret_cast<cudaStream_t>(user_compute_stream);
}

absl::StatusOr<Options> ParseOptions(const OptionTexts& texts) {
  Options options;
  for (const auto& [name, text] : texts) {
    GL_RETURN_IF_ERROR(ParseOption(name, text, options));
  }
  if (options.user_compute_stream != 0) options.has_user_compute_stream = true;
  if (options.require_lease && !options.has_user_compute_stream) {
    return absl::InvalidArgumentError(
        "option 'require_lease' needs a stream: pass the leased one as "
        "'user_compute_stream'");
  }
  return options;
}

OptionTexts FormatOptions(const Options& options) {
  OptionTexts texts;
  for (const Option& option : kOptions) {
    if (option.format != nullptr) texts[option.name] = option.format(options);
  }
  return texts;
}

}  // namespace graphlease::plugin
