#include "graphlease/buckets.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/base/messages.h"

namespace graphlease {

absl::StatusOr<int64_t> RoundUpToBucket(int64_t size,
                                        std::span<const int64_t> buckets) {
  std::optional<int64_t> smallest;
  for (const int64_t bucket : buckets) {
    if (bucket >= size && bucket <= smallest.value_or(bucket))
      smallest = bucket;
  }
  if (size >= 0 && smallest.has_value()) return *smallest;
  return internal::NoThrow([&] {
    return absl::InvalidArgumentError(absl::StrCat(
        "size ", size, " is negative or fits none of the buckets [",
        absl::StrJoin(buckets, ", "), "]"));
  });
}

}  // namespace graphlease
