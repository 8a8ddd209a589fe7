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
  const auto launch = [&](Recorder& recorder, const Inputs& in,
                          const Outputs& out) -> absl::Status {
    const size_t bytes = in[0].buffer.size();
    GL_ASSIGN_OR_RETURN(std::byte* const scratch,
                        recorder.Scratch<std::byte>(2 * bytes));
    const Layout transposed = {kF32, 0, square.dims, {1, kSide}};
    const Expression increment = {
        {Opcode::kInput}, {.real = 1}, {Opcode::kAdd, kF32, {0, 1}}};
    In<std::byte> from = in[0].buffer;
    for (int step = 0; step < kSteps; ++step) {
      const Out<std::byte> to(scratch + step % 2 * bytes, bytes);
      GL_RETURN_IF_ERROR(
          step % 4 == 0
              ? kernels::Copy(recorder, {from, transposed}, {to, square})
              : kernels::Launch(
                    recorder,
                    kernels::Elementwise{
                        {{from, transposed}}, increment, {to, square}}));
      from = to;
    }
    return kernels::Copy(recorder, {from, square}, out[0]);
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
