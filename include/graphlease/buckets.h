#ifndef GRAPHLEASE_BUCKETS_H_
#define GRAPHLEASE_BUCKETS_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include <cstdint>
#include <initializer_list>
#include <span>

#include "absl/status/statusor.h"
#include "graphlease/internal/export.h"

namespace graphlease {

// The smallest of `buckets`, in any order, that is at least `size`. Key a graph
// by its bucket and pass the true size as a Scalar, and a few graphs serve all
// sizes. kInvalidArgument if `size` is negative or fits none. It keeps nothing
// of `buckets`, and is thread-safe.
GRAPHLEASE_SAME_ABSEIL GRAPHLEASE_EXPORT absl::StatusOr<int64_t>
RoundUpToBucket(int64_t size, std::span<const int64_t> buckets);

inline absl::StatusOr<int64_t> RoundUpToBucket(
    int64_t size, std::initializer_list<int64_t> buckets) {
  return RoundUpToBucket(size, std::span(buckets.begin(), buckets.size()));
}

}  // namespace graphlease

#endif  // GRAPHLEASE_BUCKETS_H_
