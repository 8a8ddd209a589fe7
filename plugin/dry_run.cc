#include "plugin/dry_run.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_cat.h"

namespace graphlease::plugin {

void ReadStandInOutputs(const std::string& prefix,
                        std::span<const std::span<std::byte>> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::span<std::byte> output = outputs[i];
    if (output.empty()) continue;
    size_t filled = 0;
    if (std::FILE* file = std::fopen(absl::StrCat(prefix, i).c_str(), "rbe")) {
      filled = std::fread(output.data(), 1, output.size(), file);
      std::fclose(file);
    }
    std::ranges::fill(output.subspan(filled), std::byte{0});
  }
}

}  // namespace graphlease::plugin
