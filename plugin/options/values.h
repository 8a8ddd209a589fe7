// Reads the values of options as people write them.

#ifndef GRAPHLEASE_PLUGIN_OPTIONS_VALUES_H_
#define GRAPHLEASE_PLUGIN_OPTIONS_VALUES_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace graphlease::plugin {

// A size, which may have a unit: 2147483648, 2e9, 2GB, 1.5 GiB.
struct ByteCount {
  size_t bytes = 0;
};

// In lower case, without surrounding spaces.
std::string Normalized(const std::string& text);

// Each fails with what it expected, worded to follow "give".
absl::Status Parse(const std::string& text, bool& value);
absl::Status Parse(const std::string& text, uint64_t& value);
absl::Status Parse(const std::string& text, int64_t& value);
absl::Status Parse(const std::string& text, ByteCount& count);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_OPTIONS_VALUES_H_
