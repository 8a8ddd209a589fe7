#ifndef GRAPHLEASE_INTERNAL_EXPORT_H_
#define GRAPHLEASE_INTERNAL_EXPORT_H_

#include "absl/base/config.h"

#define GRAPHLEASE_EXPORT __attribute__((visibility("default")))

// Marks the functions with which every use of the library begins. absl::Status
// crosses the boundary, so a program with another Abseil must not link.
#define GRAPHLEASE_SAME_ABSEIL \
  [[gnu::abi_tag(              \
      "abseil_" GRAPHLEASE_QUOTE(ABSL_OPTION_INLINE_NAMESPACE_NAME))]]
#define GRAPHLEASE_QUOTE(name) GRAPHLEASE_QUOTE_EXPANDED(name)
#define GRAPHLEASE_QUOTE_EXPANDED(name) #name

// The installed CMake package defines it.
#ifdef GRAPHLEASE_ABSEIL_NAMESPACE
#include "graphlease/internal/abseil_check.h"
#endif

#endif  // GRAPHLEASE_INTERNAL_EXPORT_H_
