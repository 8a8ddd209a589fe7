#include "plugin/reports/json.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace graphlease::plugin {

absl::Status WriteJson(const Json& json, const std::string& path) {
  const std::string text = json.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/false,
                                     Json::error_handler_t::replace);
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file != nullptr) {
    const bool written = std::fprintf(file, "%s\n", text.c_str()) >= 0;
    if (std::fclose(file) == 0 && written) return absl::OkStatus();
  }
  const std::string reason = std::generic_category().message(errno);
  return absl::InvalidArgumentError(
      absl::StrCat("cannot write the report to '", path, "': ", reason));
}

}  // namespace graphlease::plugin
