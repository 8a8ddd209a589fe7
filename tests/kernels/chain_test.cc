// Each of our kernels may start before the one before it has finished.

#include "src/kernels/elementwise/elementwise.h"
#include "tests/kernels/kernel_test.h"

namespace graphlease::test {
namespace {

using ChainTest = KernelTest;

// Each step reads what all blocks of the last one wrote, and overwrites what
// they read.
TEST_F(ChainTest, AKernelSeesAllEarlierWork) {
  static constexpr int64_t kSide = 200;
  static constexpr int kSteps = 40;
  static constexpr int kIncrements = kSteps - kSteps / 4;
  const Layout square = DenseLayout(kF32, {kSide, kSide});
  const auto launch = [&](Frame& frame, const Inputs& in,
                          const Outputs& out) -> absl::Status {
    View halves[2];
    for (View& half : halves) {
      GL_ASSIGN_OR_RETURN(half, frame.Scratch(kF32, square.dims));
    }
    const Expression increment = {
        {Opcode::kInput}, {.real = 1}, {Opcode::kAdd, kF32, {0, 1}}};
    View from = in[0];
    for (int step = 0; step < kSteps; ++step) {
      const View& to = halves[step % 2];
      from.strides = {1, kSide};
      GL_RETURN_IF_ERROR(kernels::Launch(
          frame, step % 4 == 0 ? MakeCopy(from, to)
                               : Elementwise{{from}, increment, to}));
      from = to;
    }
    return kernels::Copy(frame, from, out[0]);
  };
  const auto reference = [](std::vector<Values> in) {
    for (Number& value : in[0]) value += kIncrements;
    return in;
  };
  ExpectMatchesReference(
      {{{square, Integers(-10000, 10000)}}, {square}, launch, reference, 0});
  EXPECT_EQ(graph_.kernel_nodes, kSteps + 1);
}

}  // namespace
}  // namespace graphlease::test
