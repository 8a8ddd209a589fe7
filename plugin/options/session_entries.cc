#include "plugin/options/session_entries.h"

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "onnxruntime_session_options_config_keys.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

absl::StatusOr<OptionTexts> EntriesOf(const OrtSessionOptions* options) {
  OrtKeyValuePairs* pairs = nullptr;
  GL_RETURN_IF_ERROR(
      FromOrt(Api().GetSessionOptionsConfigEntries(options, &pairs)));
  const OrtPtr<OrtKeyValuePairs> owned(pairs, Api().ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  Api().GetKeyValuePairs(pairs, &keys, &values, &count);
  OptionTexts entries;
  for (size_t i = 0; i < count; ++i) entries[keys[i]] = values[i];
  return entries;
}

std::vector<std::string> PrefixesOf(const std::string& provider_name) {
  std::vector<std::string> prefixes = {
      absl::StrCat("ep.", absl::AsciiStrToLower(provider_name), ".")};
  if (provider_name == kCudaProviderName) prefixes.emplace_back("ep.cuda.");
  return prefixes;
}

}  // namespace

absl::StatusOr<Options> ReadOptions(const char* provider_name,
                                    const OrtSessionOptions* session_options) {
  GL_ASSIGN_OR_RETURN(const OptionTexts entries, EntriesOf(session_options));
  const std::vector<std::string> prefixes = PrefixesOf(provider_name);
  OptionTexts texts;
  for (const auto& [key, value] : entries) {
    if (key == kOrtSessionOptionEpContextEnable && value == "1") {
      return absl::UnimplementedError(
          "cannot write a compiled model, as ModelCompiler and "
          "'ep.context_enable' ask, because plans are made for each shape as "
          "the model runs. Open the ONNX model itself, and use option "
          "'prepare_shapes' to plan before the first run");
    }
    // onnxruntime-genai writes inputs on a stream that it gives like this.
    if (key == "user_compute_stream") texts.emplace(key, value);
    for (const std::string& prefix : prefixes) {
      if (key.starts_with(prefix)) texts[key.substr(prefix.size())] = value;
    }
  }
  return ParseOptions(texts);
}

absl::Status DeclareDevice(const char* provider_name, int ordinal,
                           const OrtSessionOptions* session_options) {
  // It is lacking only where Python selects the provider by name alone, and
  // these options are then a copy that ONNX Runtime reads back.
  auto* const copy = const_cast<OrtSessionOptions*>(session_options);
  for (const std::string& prefix : PrefixesOf(provider_name)) {
    GL_RETURN_IF_ERROR(FromOrt(Api().AddSessionConfigEntry(
        copy, (prefix + "device_id").c_str(), absl::StrCat(ordinal).c_str())));
  }
  return absl::OkStatus();
}

}  // namespace graphlease::plugin
