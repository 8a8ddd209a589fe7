// absl::Status crosses the library's boundary, so both sides need the same
// Abseil. This says so before the linker does.

#ifndef GRAPHLEASE_INTERNAL_ABSEIL_CHECK_H_
#define GRAPHLEASE_INTERNAL_ABSEIL_CHECK_H_

#include <string_view>

#include "absl/base/config.h"

// Each release and each distribution's build has an inline namespace of its
// own.
static_assert(
    std::string_view(GRAPHLEASE_QUOTE(ABSL_OPTION_INLINE_NAMESPACE_NAME)) ==
        GRAPHLEASE_QUOTE(GRAPHLEASE_ABSEIL_NAMESPACE),
    "This graphlease was built with another Abseil than the one on the include "
    "path. Build graphlease from source with yours: see docs/install.md.");

#endif  // GRAPHLEASE_INTERNAL_ABSEIL_CHECK_H_
