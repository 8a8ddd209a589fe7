// Early returns for functions that return absl::Status or absl::StatusOr.

#ifndef GRAPHLEASE_SRC_BASE_STATUS_MACROS_H_
#define GRAPHLEASE_SRC_BASE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"

// Each use has a name of its own, as one may be in a lambda inside another.
#define GL_RETURN_IF_ERROR(...)                                          \
  GRAPHLEASE_RETURN_IF_ERROR(GRAPHLEASE_CONCAT(gl_status_, __COUNTER__), \
                             __VA_ARGS__)
#define GRAPHLEASE_RETURN_IF_ERROR(status, ...)                             \
  do {                                                                      \
    if (::absl::Status status = (__VA_ARGS__); !status.ok()) return status; \
  } while (false)

#define GL_ASSIGN_OR_RETURN(declaration, ...)                             \
  GRAPHLEASE_ASSIGN_OR_RETURN(GRAPHLEASE_CONCAT(gl_result_, __COUNTER__), \
                              declaration, __VA_ARGS__)
#define GRAPHLEASE_ASSIGN_OR_RETURN(result, declaration, ...) \
  auto result = (__VA_ARGS__);                                \
  if (!result.ok()) return std::move(result).status();        \
  declaration = *std::move(result)

#define GRAPHLEASE_CONCAT(a, b) GRAPHLEASE_CONCAT_EXPANDED(a, b)
#define GRAPHLEASE_CONCAT_EXPANDED(a, b) a##b

#endif  // GRAPHLEASE_SRC_BASE_STATUS_MACROS_H_
