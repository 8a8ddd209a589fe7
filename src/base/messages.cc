#include "src/base/messages.h"

#include <cxxabi.h>

#include <cstdio>
#include <exception>
#include <new>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace graphlease::internal {

std::string Where(std::source_location location) {
  if (location.line() == 0) return "a C API call";
  return absl::StrCat(location.file_name(), ":", location.line());
}

std::string Describe(std::string_view kind, std::string_view name,
                     std::source_location made_at) {
  std::string description(kind);
  if (!name.empty()) description.append(" '").append(name).append("'");
  return absl::StrCat(description, " (made at ", Where(made_at), ")");
}

absl::Status About(std::string_view subject, const absl::Status& status) {
  if (status.ok()) return status;
  absl::Status annotated(status.code(), absl::StrCat(std::string(subject), ": ",
                                                     status.message()));
  status.ForEachPayload([&](absl::string_view url, const absl::Cord& payload) {
    annotated.SetPayload(url, payload);
  });
  return annotated;
}

void Warn(std::string_view message) {
  std::fprintf(stderr, "graphlease: %.*s\n", static_cast<int>(message.size()),
               message.data());
}

absl::Status CurrentException() {
  try {
    throw;
  } catch (const abi::__forced_unwind&) {
    throw;  // A cancelled thread must be let unwind.
  } catch (const std::bad_alloc&) {
    // No message, as that would allocate.
    return {absl::StatusCode::kResourceExhausted, {}};
  } catch (const std::exception& exception) {
    return absl::UnknownError(
        absl::StrCat("an exception was thrown: ", exception.what()));
  } catch (...) {
    return absl::UnknownError("an exception of unknown type was thrown");
  }
}

}  // namespace graphlease::internal
