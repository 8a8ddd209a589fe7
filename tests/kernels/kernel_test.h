// Compares a launcher with a reference on the host: eagerly, recorded, and
// replayed, each time on new random data at new addresses.

#ifndef GRAPHLEASE_TESTS_KERNELS_KERNEL_TEST_H_
#define GRAPHLEASE_TESTS_KERNELS_KERNEL_TEST_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/graphlease.h"
#include "gtest/gtest.h"
#include "src/kernels/launch/frame.h"
#include "tests/kernels/guarded_tensor.h"
#include "tests/support/status_matchers.h"

namespace graphlease::test {

using kernels::Frame;
using Inputs = std::vector<View>;
using Outputs = std::vector<View>;

inline constexpr DataType kF16 = DataType::kFloat16;
inline constexpr DataType kBF16 = DataType::kBFloat16;
inline constexpr DataType kF32 = DataType::kFloat32;
inline constexpr DataType kF64 = DataType::kFloat64;
inline constexpr DataType kI32 = DataType::kInt32;
inline constexpr DataType kI64 = DataType::kInt64;
inline constexpr DataType kFloatTypes[] = {kF32, kF16, kBF16};
inline constexpr DataType kAllTypes[] = {DataType::kBool,
                                         DataType::kInt8,
                                         DataType::kUInt8,
                                         DataType::kInt16,
                                         DataType::kUInt16,
                                         kI32,
                                         DataType::kUInt32,
                                         kI64,
                                         DataType::kUInt64,
                                         kF16,
                                         kBF16,
                                         kF32,
                                         kF64};

// TF32 rounds every operand to 11 bits, and so errs like fp16 at each step.
inline constexpr double kTf32Tolerance = 5e-3;

// The element at a row-major position.
using Draw = std::function<Number(std::mt19937_64& random, int64_t position)>;
Draw Normal(double mean = 0, double deviation = 1);
// Both ends are included.
Draw Integers(int64_t low, int64_t high);
// Normal for floats, and the whole range for the other types.
Draw AnyOf(DataType type);
// These values, again and again.
Draw Cycle(const Values& values);

struct Operand {
  Layout layout;
  Draw draw = AnyOf(layout.type);
};

struct KernelCase {
  std::vector<Operand> inputs;
  std::vector<Layout> outputs;
  std::function<absl::Status(Frame&, const Inputs&, const Outputs&)> launch;
  std::function<std::vector<Values>(const std::vector<Values>& inputs)>
      reference;
  // The error allowed, over |expected| + the root mean square of all expected
  // values. By default, a few roundings of each output's type.
  std::optional<double> tolerance;
  // False passes the buffers as plain pointers, as weights and scratch are.
  bool bound = true;
};

class KernelTest : public testing::Test {
 protected:
  void SetUp() override;

  // Ends with a run on buffers that are aligned to one element only, which the
  // recorded fast path must not serve.
  void ExpectMatchesReference(const KernelCase& kernel_case);

  // Runs `launch` once, where it is expected to refuse its arguments.
  absl::Status StatusOfLaunch(const KernelCase& kernel_case);

  StreamLease lease_;
  Session session_;
  // What the latest case was recorded as.
  GraphInfo graph_;

 private:
  void RunRound(const KernelCase& kernel_case, int skew,
                std::vector<GuardedTensor>& kept);

  std::mt19937_64 random_;
};

// The present card, or the one that GRAPHLEASE_TEST_CARD names.
const kernels::Card& CardUnderTest();

// The same elements, which no queued work may write.
View AsConstant(Frame& frame, View view);

// A flag in mapped host memory, for launchers' `index_error`.
class ErrorFlag {
 public:
  ErrorFlag();

  int32_t* get() const { return flag_.get(); }

 private:
  std::shared_ptr<int32_t> flag_;
};

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_KERNELS_KERNEL_TEST_H_
