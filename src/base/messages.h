// The wording that all layers share in their messages.

#ifndef GRAPHLEASE_SRC_BASE_MESSAGES_H_
#define GRAPHLEASE_SRC_BASE_MESSAGES_H_

#include <source_location>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace graphlease::internal {

// "main.cc:12"
std::string Where(std::source_location location);

// "session 'decoder' (made at main.cc:12)"
std::string Describe(std::string_view kind, std::string_view name,
                     std::source_location made_at);

// The same code, with "`subject`: " before the message.
absl::Status About(std::string_view subject, const absl::Status& status);

// For what has no caller to return to. Writes one message to standard error.
void Warn(std::string_view message);

// The exception being handled, as a status.
absl::Status CurrentException();

// Calls `function`, which returns Status or StatusOr, and lets nothing be
// thrown past it.
template <typename Function>
auto NoThrow(const Function& function) -> decltype(function()) {
  try {
    return function();
  } catch (...) {
    return CurrentException();
  }
}

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_BASE_MESSAGES_H_
