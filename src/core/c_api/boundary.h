// What crosses the C interface: its handles, statuses and option structs.

#ifndef GRAPHLEASE_SRC_CORE_C_API_BOUNDARY_H_
#define GRAPHLEASE_SRC_CORE_C_API_BOUNDARY_H_

#include <cstddef>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "graphlease/arena.h"
#include "graphlease/c_api.h"
#include "graphlease/recorder.h"
#include "graphlease/stream_lease.h"
#include "src/base/messages.h"
#include "src/core/cuda/context.h"

// NOLINTBEGIN(readability-identifier-naming): the C header names them.
struct graphlease_lease {
  graphlease::LeaseToken token;
  cudaStream_t stream = nullptr;
  graphlease::cuda::Context context;
  // Empty in a handle that graphlease_lease_find() gave.
  graphlease::StreamLease owned;
  bool is_owner = false;
};

struct graphlease_arena {
  graphlease::Arena arena;
};

struct graphlease_recorder {
  graphlease::Recorder& recorder;
  std::span<const graphlease_binding> bindings;
  graphlease::internal::LastError last_error;
};
// NOLINTEND(readability-identifier-naming)

namespace graphlease::internal {

graphlease_status* ToC(const absl::Status& status) noexcept;
// Frees `status`.
absl::Status FromC(graphlease_status* status);

// The whole of a C function that can fail.
template <typename Function>
graphlease_status* Answer(const Function& function) noexcept {
  try {
    return ToC(NoThrow(function));
  } catch (...) {
    return ToC(absl::Status(absl::StatusCode::kResourceExhausted, ""));
  }
}

absl::Status NotNull(const void* pointer, const char* name);
absl::Status CheckSize(size_t given, size_t expected, const char* name);

template <typename Struct>
absl::Status CheckStruct(const Struct* given, const char* name) {
  if (given == nullptr) return NotNull(given, name);
  return CheckSize(given->struct_size, sizeof(Struct), name);
}

inline std::string TextOf(const char* text) {
  return text == nullptr ? "" : text;
}

// As the body of a call gets it. The binding has been checked.
Binding ToBinding(const graphlease_binding& binding, size_t slot);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_C_API_BOUNDARY_H_
