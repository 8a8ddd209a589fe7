// Early returns for functions that return absl::Status or absl::StatusOr.

#ifndef GRAPHLEASE_SRC_BASE_STATUS_MACROS_H_
#define GRAPHLEASE_SRC_BASE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"

#define GL_RETURN_IF_ERROR(...)                                      \
  do {                                                               \
    if (::absl::Status gl_status = (__VA_ARGS__); !gl_status.ok()) { \
      return gl_status;                                              \
    }                                                                \
  } while (false)

#define GL_ASSIGN_OR_RETURN(declaration, ...)                          \
  GRAPHLEASE_ASSIGN_OR_RETURN(GRAPHLEASE_CONCAT(gl_result_, __LINE__), \
                              declaration, __VA_ARGS__)
#define GRAPHLEASE_ASSIGN_OR_RETURN(result, declaration, ...) \
  auto result = (__VA_ARGS__);                                \
  if (!result.ok()) return std::move(result).status();        \
  declaration = *std::move(result)

#define GRAPHLEASE_CONCAT(a, b) GRAPHLEASE_CONCAT_EXPANDED(a, b)
#define GRAPHLEASE_CONCAT_EXPANDED(a, b) a##b

#endif  // GRAPHLEASE_SRC_BASE_STATUS_MACROS_H_
