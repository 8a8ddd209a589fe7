#include "plugin/options.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <limits>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

std::string Normalized(const std::string& text) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
}

// Each Parse() takes normalized text, and fails with what it expected.

absl::Status Parse(const std::string& text, bool& value) {
  value = text == "1" || text == "true" || text == "on" || text == "yes";
  if (value || text == "0" || text == "false" || text == "off" ||
      text == "no") {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("1, 0, true or false");
}

absl::Status Parse(const std::string& text, uint64_t& value) {
  const bool hexadecimal = text.starts_with("0x");
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(
      text.data() + (hexadecimal ? 2 : 0), end, value, hexadecimal ? 16 : 10);
  if (error == std::errc() && stop == end) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "a whole number of at most 64 bits that is not negative, in decimal or "
      "after 0x");
}

absl::Status Parse(const std::string& text, std::optional<int>& ordinal) {
  uint64_t value = 0;
  if (!Parse(text, value).ok() || value > std::numeric_limits<int>::max()) {
    return absl::InvalidArgumentError("a CUDA device number, such as 0");
  }
  ordinal = static_cast<int>(value);
  return absl::OkStatus();
}

absl::Status Parse(const std::string& text, model::Precision& precision) {
  if (text == "model") {
    precision = model::Precision::kModel;
  } else if (text == "fp16" || text == "float16" || text == "half") {
    precision = model::Precision::kFloat16;
  } else {
    return absl::InvalidArgumentError(
        "model (the model's own types, so fp32 for an fp32 model) or fp16");
  }
  return absl::OkStatus();
}

absl::Status Parse(const std::string& text,
                   std::vector<std::string>& rewrites) {
  if (text == "none") return absl::OkStatus();
  const std::vector<std::string_view> names = model::RewriteNames();
  const std::vector<std::string> known(names.begin(), names.end());
  rewrites = absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty());
  for (const std::string& name : rewrites) {
    if (name != "all" && std::ranges::count(known, name) == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("all, none, or some of ", absl::StrJoin(known, ", ")));
    }
  }
  return absl::OkStatus();
}

std::string Format(bool value) { return value ? "1" : "0"; }
std::string Format(uint64_t value) { return absl::StrCat(value); }
std::string Format(std::optional<int> ordinal) {
  return absl::StrCat(ordinal.value_or(0));
}
std::string Format(model::Precision precision) {
  return precision == model::Precision::kFloat16 ? "fp16" : "model";
}
std::string Format(const std::vector<std::string>& rewrites) {
  return rewrites.empty() ? "none" : absl::StrJoin(rewrites, ",");
}

struct Option {
  const char* name;
  absl::Status (*parse)(const std::string& text, Options& options);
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

using model::PlannerOptions;

constexpr Option kOptions[] = {
    Member<&Options::device_id>("device_id"),
    Member<&Options::planner, &PlannerOptions::disabled_rewrites>(
        "disable_rewrites"),
    Member<&Options::enable_cuda_graph>("enable_cuda_graph"),
    Member<&Options::has_user_compute_stream>("has_user_compute_stream"),
    Member<&Options::max_cached_graphs>("max_cached_graphs"),
    Member<&Options::planner, &PlannerOptions::precision>("precision"),
    Member<&Options::require_lease>("require_lease"),
    Member<&Options::planner, &PlannerOptions::use_tf32>("use_tf32"),
    Member<&Options::user_compute_stream>("user_compute_stream"),
};

absl::Status ParseOption(const std::string& name, const std::string& text,
                         Options& options) {
  const std::string key = Normalized(name);
  std::vector<std::string> known;
  for (const Option& option : kOptions) {
    known.emplace_back(option.name);
    if (key != option.name) continue;
    absl::Status parsed = option.parse(Normalized(text), options);
    if (parsed.ok()) return parsed;
    return absl::InvalidArgumentError(absl::StrCat(
        "option '", key, "' cannot be '", text, "': give ", parsed.message()));
  }
  return absl::InvalidArgumentError(absl::StrCat("there is no option '", name,
                                                 "'; the options are ",
                                                 absl::StrJoin(known, ", ")));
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
    texts[option.name] = option.format(options);
  }
  return texts;
}

}  // namespace graphlease::plugin
