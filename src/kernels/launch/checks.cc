#include "src/kernels/launch/checks.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/base/status_macros.h"
#include "src/kernels/device/indexer.h"

namespace graphlease::kernels {
namespace {

// Larger than any memory, and small enough that sums and sizes in bytes cannot
// overflow.
constexpr int64_t kLimit = int64_t{1} << 48;

bool ProductIsBounded(int64_t a, int64_t b) {
  int64_t product = 0;
  return !__builtin_mul_overflow(a, b, &product) && product < kLimit &&
         product > -kLimit;
}

bool IsWellFormed(const View& view) {
  if (view.dims.size() != view.strides.size() || view.dims.size() > kMaxAxes ||
      !ProductIsBounded(view.offset, 1)) {
    return false;
  }
  int64_t count = 1;
  for (size_t axis = 0; axis < view.dims.size(); ++axis) {
    const int64_t extent = std::max<int64_t>(view.dims[axis], 1);
    if (view.dims[axis] < 0 || !ProductIsBounded(count, extent) ||
        !ProductIsBounded(view.strides[axis], extent)) {
      return false;
    }
    count *= extent;
  }
  return true;
}

bool LiesWithin(const View& view, size_t bytes) {
  int64_t first = view.offset;
  int64_t last = view.offset;
  for (size_t axis = 0; axis < view.dims.size(); ++axis) {
    const int64_t reach = (view.dims[axis] - 1) * view.strides[axis];
    (reach < 0 ? first : last) += reach;
  }
  return first >= 0 &&
         static_cast<size_t>(last + 1) * SizeOf(view.type) <= bytes;
}

// Empty if the view is as expected.
std::string Mismatch(const View& view, const Expected& expected) {
  const DataType type = view.type;
  if (expected.kind == Expected::Kind::kFloat && !IsKernelFloat(type))
    return "must be f32, f16 or bf16";
  if (expected.kind == Expected::Kind::kIndex && type != DataType::kInt32 &&
      type != DataType::kInt64) {
    return "must be i32 or i64";
  }
  if (expected.type.has_value() && type != *expected.type)
    return absl::StrCat("must be ", NameOf(*expected.type));
  if (expected.dims.has_value() && view.dims != *expected.dims) {
    return absl::StrCat("must have dims [", absl::StrJoin(*expected.dims, ","),
                        "]");
  }
  if (expected.rank.has_value() && view.dims.size() != *expected.rank) {
    return absl::StrCat("must have rank ", *expected.rank);
  }
  if (view.dims.size() < expected.min_rank)
    return absl::StrCat("must have rank ", expected.min_rank, " or more");
  return expected.dense && !IsDense(view) ? "must be dense" : "";
}

}  // namespace

absl::Status Checker::CheckOutput(const char* name, const View& view,
                                  const Expected& expected) const {
  GL_RETURN_IF_ERROR(Check(name, view, expected));
  if (!target_.FactsOf(view).is_writable)
    return Refuse(name, view, "is in a buffer that cannot be written");
  if (ElementCount(view.dims) == 0) return absl::OkStatus();
  for (size_t axis = 0; axis < view.dims.size(); ++axis) {
    if (view.dims[axis] > 1 && view.strides[axis] == 0) {
      return Refuse(name, view, "is written, so it cannot be broadcast");
    }
  }
  return absl::OkStatus();
}

absl::Status Checker::Check(const char* name, const View& view,
                            const Expected& expected) const {
  if (!target_.HasBuffer(view)) return Refuse(name, view, "has no buffer");
  if (!IsWellFormed(view)) {
    return Refuse(
        name, view,
        absl::StrCat(
            "needs one stride for each of at most ", kMaxAxes,
            " dims, no negative extent, and a size that memory can hold"));
  }
  if (const std::string mismatch = Mismatch(view, expected);
      !mismatch.empty()) {
    return Refuse(name, view, mismatch);
  }
  if (ElementCount(view.dims) == 0) return absl::OkStatus();
  const size_t bytes = target_.FactsOf(view).bytes;
  if (!LiesWithin(view, bytes)) {
    return Refuse(
        name, view,
        absl::StrCat("reaches outside its buffer of ", bytes, " bytes"));
  }
  if (!target_.IsAligned(view, SizeOf(view.type))) {
    return Refuse(
        name, view,
        "is at an address that is not a multiple of its element size");
  }
  return absl::OkStatus();
}

absl::Status Checker::Refuse(const std::string& reason) const {
  return absl::InvalidArgumentError(absl::StrCat(operation_, ": ", reason));
}

absl::Status Checker::Refuse(const char* name, const View& view,
                             const std::string& reason) const {
  return Refuse(absl::StrCat("`", name, "` (", NameOf(view.type), "[",
                             absl::StrJoin(view.dims, ","), "], strides [",
                             absl::StrJoin(view.strides, ","), "], offset ",
                             view.offset, ") ", reason));
}

}  // namespace graphlease::kernels
