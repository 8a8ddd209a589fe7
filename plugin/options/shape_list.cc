#include "plugin/options/shape_list.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "plugin/options/values.h"

namespace graphlease::plugin {
namespace {

constexpr std::string_view kSpaces = " \t\r";
constexpr std::string_view kEndsOfRequest = ";|\n}";
// What may stand between two entries; brackets here belong to an outer list.
constexpr std::string_view kBetweenEntries = " \t\r,{])";

bool IsOneOf(char c, std::string_view set) {
  return set.find(c) != std::string_view::npos;
}

// Each Take function removes what it reads from the front of `text`, and leaves
// it alone if it fails.

bool TakeOneOf(std::string_view& text, std::string_view set) {
  const size_t at = text.find_first_not_of(kSpaces);
  if (at == std::string_view::npos || !IsOneOf(text[at], set)) return false;
  text.remove_prefix(at + 1);
  return true;
}

bool TakeExtent(std::string_view& text, Dims& dims) {
  const size_t at = text.find_first_not_of(kSpaces);
  if (at == std::string_view::npos || text[at] == '-') return false;
  int64_t extent = 0;
  const auto [stop, error] = std::from_chars(&text[at], text.end(), extent);
  if (error != std::errc()) return false;
  text = {stop, text.end()};
  dims.push_back(extent);
  return true;
}

bool TakeTimes(std::string_view& text) {
  constexpr std::string_view kTimesSign = "\xC3\x97";  // U+00D7 in UTF-8.
  const size_t at = std::min(text.find_first_not_of(kSpaces), text.size());
  if (!text.substr(at).starts_with(kTimesSign)) return TakeOneOf(text, "xX*");
  text.remove_prefix(at + kTimesSign.size());
  return true;
}

bool TakeComma(std::string_view& text) { return TakeOneOf(text, ","); }

bool EndsEntry(std::string_view text) {
  return text.empty() || IsOneOf(text.front(), kBetweenEntries) ||
         IsOneOf(text.front(), kEndsOfRequest);
}

// Extents with one kind of separator, so that "1x8,2x8" is two shapes. Spaces
// alone separate them only where a name or brackets hold them together.
void TakeExtents(std::string_view& text, bool spaces_separate, Dims& dims) {
  if (!TakeExtent(text, dims)) return;
  for (const auto take_separator : {TakeTimes, TakeComma}) {
    std::string_view rest = text;
    while (take_separator(rest) && TakeExtent(rest, dims)) text = rest;
    if (dims.size() > 1) return;
  }
  for (std::string_view rest = text; spaces_separate && TakeExtent(rest, dims);
       text = rest) {
    std::string_view next = rest;
    if (!EndsEntry(rest) || TakeTimes(next)) {
      dims.pop_back();  // It begins the next entry.
      return;
    }
  }
}

std::optional<Dims> TakeShape(std::string_view& text, bool is_named) {
  std::string_view rest = text;
  Dims dims;
  const bool bracketed = TakeOneOf(rest, "[(");
  TakeExtents(rest, bracketed || is_named, dims);
  if (bracketed) TakeOneOf(rest, ",");
  if (bracketed ? !TakeOneOf(rest, "])") : dims.empty()) return std::nullopt;
  if (!EndsEntry(rest)) return std::nullopt;
  text = rest;
  return dims;
}

// A name may hold colons, so it ends only where a whole shape follows.
std::optional<std::pair<std::string, Dims>> TakeEntry(std::string_view& text) {
  if (auto dims = TakeShape(text, false)) return std::pair("", *dims);
  if (IsOneOf(text.front(), "[(")) return std::nullopt;
  for (size_t end = 1; end < text.size(); ++end) {
    if (text[end] == ',' || IsOneOf(text[end], kEndsOfRequest)) break;
    if (!IsOneOf(text[end], ":=[(")) continue;
    std::string_view rest = text.substr(end);
    TakeOneOf(rest, ":=");
    const std::optional<Dims> dims = TakeShape(rest, true);
    if (!dims) continue;
    const std::string name(
        text.substr(0, text.find_last_not_of(kSpaces, end - 1) + 1));
    text = rest;
    return std::pair(name, *dims);
  }
  return std::nullopt;
}

std::string FormatEntry(const std::string& name, const Dims& dims) {
  return absl::StrCat(name, name.empty() ? "[" : ":[", absl::StrJoin(dims, ","),
                      "]");
}

}  // namespace

absl::StatusOr<std::vector<ShapeRequest>> ParseShapeList(
    const std::string& text) {
  std::vector<ShapeRequest> list;
  if (Normalized(text) == "none" || Normalized(text) == "[]") return list;
  std::string unquoted = text;
  std::erase_if(unquoted, [](char c) { return IsOneOf(c, "\"'"); });
  bool is_open = false;
  for (std::string_view rest = unquoted; !rest.empty();) {
    if (IsOneOf(rest.front(), kEndsOfRequest)) {
      is_open = false;
    } else if (IsOneOf(rest.front(), kBetweenEntries)) {
      // Skipped below.
    } else if (auto entry = TakeEntry(rest)) {
      // A name that comes again begins the next run's shapes.
      if (!is_open || list.back().contains(entry->first)) list.emplace_back();
      is_open = true;
      list.back().insert(*std::move(entry));
      continue;
    } else if (!IsOneOf(rest.front(), "[(")) {
      return absl::InvalidArgumentError(absl::StrCat(
          "shapes such as 'ids:1x128,mask:1x128; ids:8x128,mask:8x128' or "
          "'batch=1,length=128'; there is none at '",
          std::string(rest), "'"));
    }
    rest.remove_prefix(1);
  }
  return list;
}

std::string FormatShapeList(const std::vector<ShapeRequest>& list) {
  std::vector<std::string> requests;
  for (const ShapeRequest& request : list) {
    std::vector<std::string> entries;
    for (const auto& [name, dims] : request) {
      entries.push_back(FormatEntry(name, dims));
    }
    requests.push_back(absl::StrJoin(entries, ","));
  }
  return list.empty() ? "none" : absl::StrJoin(requests, "; ");
}

}  // namespace graphlease::plugin
