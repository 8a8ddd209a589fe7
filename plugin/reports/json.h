// Writes JSON. Each function gives JSON text, and takes it for its parts.

#ifndef GRAPHLEASE_PLUGIN_REPORTS_JSON_H_
#define GRAPHLEASE_PLUGIN_REPORTS_JSON_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace graphlease::plugin::json {

using Members = std::vector<std::pair<std::string, std::string>>;

std::string Text(std::string_view text);
std::string Number(uint64_t number);
std::string Object(const Members& members);
std::string Array(const std::vector<std::string>& items);

template <typename Range, typename ToJson>
std::string ArrayOf(const Range& range, const ToJson& to_json) {
  std::vector<std::string> items;
  items.reserve(range.size());
  for (const auto& item : range) items.push_back(to_json(item));
  return Array(items);
}

absl::Status WriteFile(const std::string& json, const std::string& path);

}  // namespace graphlease::plugin::json

#endif  // GRAPHLEASE_PLUGIN_REPORTS_JSON_H_
