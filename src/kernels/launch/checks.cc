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

bool IsWellFormed(const Layout& layout) {
  if (layout.dims.size() != layout.strides.size() ||
      layout.dims.size() > kMaxAxes || !ProductIsBounded(layout.offset, 1)) {
    return false;
  }
  int64_t count = 1;
  for (size_t axis = 0; axis < layout.dims.size(); ++axis) {
    const int64_t extent = std::max<int64_t>(layout.dims[axis], 1);
    if (layout.dims[axis] < 0 || !ProductIsBounded(count, extent) ||
        !ProductIsBounded(layout.strides[axis], extent)) {
      return false;
    }
    count *= extent;
  }
  return true;
}

bool LiesWithin(const Layout& layout, size_t bytes) {
  int64_t first = layout.offset;
  int64_t last = layout.offset;
  for (size_t axis = 0; axis < layout.dims.size(); ++axis) {
    const int64_t reach = (layout.dims[axis] - 1) * layout.strides[axis];
    (reach < 0 ? first : last) += reach;
  }
  return first >= 0 &&
         static_cast<size_t>(last + 1) * SizeOf(layout.type) <= bytes;
}

// Empty if the layout is as expected.
std::string Mismatch(const Layout& layout, const Expected& expected) {
  const DataType type = layout.type;
  if (expected.kind == Expected::Kind::kFloat && !IsKernelFloat(type))
    return "must be f32, f16 or bf16";
  if (expected.kind == Expected::Kind::kIndex && type != DataType::kInt32 &&
      type != DataType::kInt64) {
    return "must be i32 or i64";
  }
  if (expected.type.has_value() && type != *expected.type)
    return absl::StrCat("must be ", NameOf(*expected.type));
  if (expected.dims.has_value() && layout.dims != *expected.dims) {
    return absl::StrCat("must have dims [", absl::StrJoin(*expected.dims, ","),
                        "]");
  }
  if (expected.rank.has_value() && layout.dims.size() != *expected.rank) {
    return absl::StrCat("must have rank ", *expected.rank);
  }
  if (layout.dims.size() < expected.min_rank)
    return absl::StrCat("must have rank ", expected.min_rank, " or more");
  return "";
}

}  // namespace

absl::Status Checker::Check(const char* name, const Input& input,
                            const Expected& expected) const {
  return CheckView(name, input.buffer, input.layout, expected);
}

absl::Status Checker::Check(const char* name, const Output& output,
                            const Expected& expected) const {
  const Layout& layout = output.layout;
  GL_RETURN_IF_ERROR(CheckView(name, output.buffer, layout, expected));
  if (ElementCount(layout.dims) == 0) return absl::OkStatus();
  for (size_t axis = 0; axis < layout.dims.size(); ++axis) {
    if (layout.dims[axis] > 1 && layout.strides[axis] == 0) {
      return Refuse(name, layout, "is written, so it cannot be broadcast");
    }
  }
  return absl::OkStatus();
}

absl::Status Checker::CheckView(const char* name, const In<std::byte>& buffer,
                                const Layout& layout,
                                const Expected& expected) const {
  if (!IsWellFormed(layout)) {
    return Refuse(
        name, layout,
        absl::StrCat(
            "needs one stride for each of at most ", kMaxAxes,
            " dims, no negative extent, and a size that memory can hold"));
  }
  if (const std::string mismatch = Mismatch(layout, expected);
      !mismatch.empty()) {
    return Refuse(name, layout, mismatch);
  }
  if (ElementCount(layout.dims) == 0) return absl::OkStatus();
  if (!LiesWithin(layout, buffer.size())) {
    return Refuse(name, layout,
                  absl::StrCat("reaches outside its buffer of ", buffer.size(),
                               " bytes"));
  }
  if (!recorder_.IsAligned(buffer, SizeOf(layout.type))) {
    return Refuse(
        name, layout,
        "is at an address that is not a multiple of its element size");
  }
  return absl::OkStatus();
}

absl::Status Checker::Refuse(const std::string& reason) const {
  return absl::InvalidArgumentError(absl::StrCat(operation_, ": ", reason));
}

absl::Status Checker::Refuse(const char* name, const Layout& layout,
                             const std::string& reason) const {
  return Refuse(absl::StrCat("`", name, "` (", NameOf(layout.type), "[",
                             absl::StrJoin(layout.dims, ","), "], strides [",
                             absl::StrJoin(layout.strides, ","), "], offset ",
                             layout.offset, ") ", reason));
}

}  // namespace graphlease::kernels
