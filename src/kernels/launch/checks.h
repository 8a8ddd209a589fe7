// Checks of the arguments of a launcher, so that no kernel can leave a buffer.

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_CHECKS_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_CHECKS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"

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
};

// Its errors are kInvalidArgument, and name the operation and the tensor.
class Checker {
 public:
  Checker(Recorder& recorder, const char* operation)
      : recorder_(recorder), operation_(operation) {}

  absl::Status Check(const char* name, const Input& input,
                     const Expected& expected = {}) const;
  absl::Status Check(const char* name, const Output& output,
                     const Expected& expected = {}) const;

  template <typename Tensor>
  absl::Status Check(const char* name, const std::optional<Tensor>& tensor,
                     const Expected& expected) const {
    return tensor.has_value() ? Check(name, *tensor, expected)
                              : absl::OkStatus();
  }

  absl::Status Refuse(const std::string& reason) const;

 private:
  absl::Status CheckView(const char* name, const In<std::byte>& buffer,
                         const Layout& layout, const Expected& expected) const;
  absl::Status Refuse(const char* name, const Layout& layout,
                      const std::string& reason) const;

  Recorder& recorder_;
  const char* operation_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_CHECKS_H_
