#include "src/core/c_api/boundary.h"

#include <cstring>
#include <memory>

#include "absl/strings/str_cat.h"
#include "graphlease/internal/export.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C header names it.
struct graphlease_status {
  absl::StatusCode code;
  // Null in the one that needs no memory.
  std::unique_ptr<char[]> message;
};

namespace graphlease::internal {
namespace {

union OutOfMemory {
  constexpr OutOfMemory()
      : status{absl::StatusCode::kResourceExhausted, nullptr} {}
  ~OutOfMemory() {}  // NOLINT(modernize-use-equals-default): never ends.
  graphlease_status status;
};
constinit OutOfMemory out_of_memory;

graphlease_status* MakeStatus(absl::StatusCode code,
                              absl::string_view message) noexcept {
  if (code == absl::StatusCode::kOk) return nullptr;
  try {
    auto text = std::make_unique<char[]>(message.size() + 1);
    message.copy(text.get(), message.size());
    return new graphlease_status{code, std::move(text)};
  } catch (const std::bad_alloc&) {
    return &out_of_memory.status;
  }
}

}  // namespace

graphlease_status* ToC(const absl::Status& status) noexcept {
  return MakeStatus(status.code(), status.message());
}

absl::Status FromC(graphlease_status* status) {
  if (status == nullptr) return absl::OkStatus();
  const std::unique_ptr<graphlease_status, decltype(&graphlease_status_free)>
      owned(status, graphlease_status_free);
  return {status->code, graphlease_status_message(status)};
}

absl::Status NotNull(const void* pointer, const char* name) {
  if (pointer != nullptr) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("`", name, "` is null"));
}

absl::Status CheckSize(size_t given, size_t expected, const char* name) {
  if (given == expected) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "the size of `", name, "` is given as ", given, " bytes, and is ",
      expected, " in graphlease ", graphlease_version(),
      ". Start the struct from its default, and build with this release's "
      "header or an earlier one"));
}

Binding ToBinding(const graphlease_binding& binding, size_t slot) {
  Binding result = {.bytes = binding.bytes,
                    .slot = static_cast<int>(slot),
                    .kind = static_cast<BindingKind>(binding.kind)};
  if (binding.kind == GRAPHLEASE_SCALAR) {
    std::memcpy(result.value.data(), binding.data, binding.bytes);
  } else {
    result.set_address(binding.data);
  }
  return result;
}

}  // namespace graphlease::internal

const char* graphlease_version() {
  return GRAPHLEASE_QUOTE(GRAPHLEASE_VERSION_MAJOR) "." GRAPHLEASE_QUOTE(
      GRAPHLEASE_VERSION_MINOR) "." GRAPHLEASE_QUOTE(GRAPHLEASE_VERSION_PATCH);
}

graphlease_status* graphlease_status_create(graphlease_code code,
                                            const char* message) {
  return graphlease::internal::MakeStatus(static_cast<absl::StatusCode>(code),
                                          message == nullptr ? "" : message);
}

graphlease_code graphlease_status_code(const graphlease_status* status) {
  return status == nullptr ? GRAPHLEASE_OK
                           : static_cast<graphlease_code>(status->code);
}

const char* graphlease_status_message(const graphlease_status* status) {
  if (status == nullptr) return "";
  return status->message == nullptr ? "the host is out of memory"
                                    : status->message.get();
}

void graphlease_status_free(graphlease_status* status) {
  if (status != nullptr && status->message != nullptr) delete status;
}
