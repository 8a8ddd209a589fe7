#ifndef GRAPHLEASE_SRC_CORE_SESSION_HOST_ARGUMENTS_H_
#define GRAPHLEASE_SRC_CORE_SESSION_HOST_ARGUMENTS_H_

#include <optional>
#include <string>

#include "graphlease/internal/call.h"

namespace graphlease::internal {

// Names an argument that points to pageable host memory which can change,
// unless the caller vouches for it.
std::optional<std::string> FindHostArgument(const Call& call);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_HOST_ARGUMENTS_H_
