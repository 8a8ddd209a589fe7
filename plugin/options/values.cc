#include "plugin/options/values.h"

#include <charconv>
#include <cmath>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"

namespace graphlease::plugin {
namespace {

template <typename Integer>
bool ParseInteger(const std::string& text, Integer& value) {
  const std::string normalized = Normalized(text);
  std::string_view digits = normalized;
  const bool hexadecimal = digits.starts_with("0x");
  if (hexadecimal) digits.remove_prefix(2);
  if (!hexadecimal && digits.starts_with('+')) digits.remove_prefix(1);
  const auto [stop, error] = std::from_chars(digits.begin(), digits.end(),
                                             value, hexadecimal ? 16 : 10);
  return error == std::errc() && stop == digits.end();
}

// As for all memory, "GB" is taken to mean "GiB".
std::optional<double> BytesIn(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t prefix = std::string_view("kmgt").find(unit.front());
  unit.remove_prefix(1);
  if (prefix == std::string_view::npos ||
      !(unit.empty() || unit == "b" || unit == "i" || unit == "ib")) {
    return std::nullopt;
  }
  return std::pow(1024.0, prefix + 1);
}

}  // namespace

std::string Normalized(const std::string& text) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
}

absl::Status Parse(const std::string& text, bool& value) {
  const std::string word = Normalized(text);
  value = word == "1" || word == "true" || word == "on" || word == "yes";
  if (value || word == "0" || word == "false" || word == "off" ||
      word == "no") {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("1, 0, true or false");
}

absl::Status Parse(const std::string& text, uint64_t& value) {
  if (ParseInteger(text, value)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "a whole number of at most 64 bits that is not negative, in decimal or "
      "after 0x");
}

absl::Status Parse(const std::string& text, int64_t& value) {
  if (ParseInteger(text, value)) return absl::OkStatus();
  return absl::InvalidArgumentError("a whole number");
}

absl::Status Parse(const std::string& text, ByteCount& count) {
  if (ParseInteger(text, count.bytes)) return absl::OkStatus();
  const std::string normalized = Normalized(text);
  const char* end = normalized.data() + normalized.size();
  double number = 0;
  const auto [stop, error] = std::from_chars(normalized.data(), end, number);
  const std::optional<double> unit = BytesIn(Normalized({stop, end}));
  if (error != std::errc() || !unit ||
      !(number >= 0 && number * *unit < 0x1p64)) {
    return absl::InvalidArgumentError(
        "a number of bytes, such as 2147483648 or 2GiB");
  }
  count.bytes = static_cast<size_t>(number * *unit);
  return absl::OkStatus();
}

}  // namespace graphlease::plugin
