#include "plugin/reports/json.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace graphlease::plugin::json {

std::string Text(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      absl::StrAppend(&json, "\\u", absl::Hex(c, absl::kZeroPad4));
      continue;
    }
    if (c == '"' || c == '\\') json += '\\';
    json += c;
  }
  return json + '"';
}

std::string Number(uint64_t number) { return absl::StrCat(number); }

std::string Object(const Members& members) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : members) {
    parts.push_back(absl::StrCat(Text(name), ": ", value));
  }
  return absl::StrCat("{", absl::StrJoin(parts, ", "), "}");
}

std::string Array(const std::vector<std::string>& items) {
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

absl::Status WriteFile(const std::string& json, const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file != nullptr) {
    const bool written = std::fprintf(file, "%s\n", json.c_str()) >= 0;
    if (std::fclose(file) == 0 && written) return absl::OkStatus();
  }
  const std::string reason = std::generic_category().message(errno);
  return absl::InvalidArgumentError(
      absl::StrCat("cannot write the report to '", path, "': ", reason));
}

}  // namespace graphlease::plugin::json
