// The JSON that reports are made of. The library's header is slow to compile,
// so only the sources of this folder include this one.

#ifndef GRAPHLEASE_PLUGIN_REPORTS_JSON_H_
#define GRAPHLEASE_PLUGIN_REPORTS_JSON_H_

#include <string>

#include "absl/status/status.h"
#include "nlohmann/json.hpp"

namespace graphlease::plugin {

// Keeps an object's members in the order in which they were added.
using Json = nlohmann::ordered_json;

template <typename Range, typename ToJson>
Json ArrayOf(const Range& range, const ToJson& to_json) {
  Json array = Json::array();
  for (const auto& item : range) array.push_back(to_json(item));
  return array;
}

// Bytes of a text that are not UTF-8, as a model's names may be, become U+FFFD.
absl::Status WriteJson(const Json& json, const std::string& path);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_REPORTS_JSON_H_
