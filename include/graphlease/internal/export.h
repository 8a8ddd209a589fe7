#ifndef GRAPHLEASE_INTERNAL_EXPORT_H_
#define GRAPHLEASE_INTERNAL_EXPORT_H_

#define GRAPHLEASE_EXPORT __attribute__((visibility("default")))

// The installed CMake package defines it.
#ifdef GRAPHLEASE_ABSEIL_NAMESPACE
#include "graphlease/internal/abseil_check.h"
#endif

#endif  // GRAPHLEASE_INTERNAL_EXPORT_H_
