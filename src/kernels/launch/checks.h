// Checks of the views of a step, so that no kernel can leave a buffer.

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_CHECKS_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_CHECKS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "src/kernels/launch/target.h"
#include "src/tensor/view.h"

namespace graphlease::kernels {

// Fp32, fp16 or bf16.
constexpr bool IsKernelFloat(DataType type) {
  return IsFloat(type) && type != DataType::kFloat64;
}

// The first `count` dims.
inline Dims Leading(const Dims& dims, size_t count) {
  return {dims.begin(), dims.begin() + count};
}

// What a tensor must be, beyond lying inside its buffer.
struct Expected {
  enum class Kind : uint8_t { kAny, kFloat, kIndex };

  Kind kind = Kind::kAny;
  std::optional<DataType> type;
  std::optional<Dims> dims;
  std::optional<size_t> rank;
  size_t min_rank = 0;
  bool dense = false;
};

// Its errors are kInvalidArgument, and name the operation and the tensor.
class Checker {
 public:
  Checker(const Target& target, const char* operation)
      : target_(target), operation_(operation) {}

  // An absent tensor passes.
  absl::Status Check(const char* name, const View& view,
                     const Expected& expected = {}) const;
  absl::Status Check(const char* name, const std::optional<View>& view,
                     const Expected& expected) const {
    return view.has_value() ? Check(name, *view, expected) : absl::OkStatus();
  }
  absl::Status CheckOutput(const char* name, const View& view,
                           const Expected& expected = {}) const;
  absl::Status CheckOutput(const char* name, const std::optional<View>& view,
                           const Expected& expected) const {
    return view.has_value() ? CheckOutput(name, *view, expected)
                            : absl::OkStatus();
  }

  absl::Status Refuse(const std::string& reason) const;

 private:
  absl::Status Refuse(const char* name, const View& view,
                      const std::string& reason) const;

  const Target& target_;
  const char* operation_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_CHECKS_H_
