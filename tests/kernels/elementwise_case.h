// An elementwise step and its reference.

#ifndef GRAPHLEASE_TESTS_KERNELS_ELEMENTWISE_CASE_H_
#define GRAPHLEASE_TESTS_KERNELS_ELEMENTWISE_CASE_H_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "src/kernels/elementwise/elementwise.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/small_card.h"

namespace graphlease::test {

// Takes one element of each input.
using Formula = std::function<Number(const Values&)>;

inline constexpr DataType kBool = DataType::kBool;

// Fails the test if `kernel` is given and another is chosen.
inline KernelCase ElementwiseCase(const std::vector<Operand>& inputs,
                                  const Expression& expression,
                                  const Layout& output, const Formula& formula,
                                  const std::string& kernel = "") {
  return {inputs,
          {output},
          [=](Frame& frame, const Inputs& in, const Outputs& out) {
            const Elementwise step = {in, expression, out[0]};
            return kernel.empty() ? kernels::Launch(frame, step)
                                  : LaunchExpecting(kernel, frame, step);
          },
          [=](const std::vector<Values>& in) {
            Values result(ElementCount(output.dims));
            Values operands(in.size());
            for (size_t i = 0; i < result.size(); ++i) {
              for (size_t j = 0; j < in.size(); ++j) operands[j] = in[j][i];
              result[i] = formula(operands);
            }
            return std::vector<Values>{result};
          }};
}

inline Draw WithSpecialValues(int64_t period) {
  return [period, normal = Normal(0, 3)](std::mt19937_64& random, int64_t i) {
    static const Values kSpecial = {NAN, INFINITY, -INFINITY, 0.0, -0.0, 1,
                                    -1,  6e4,      -86.5,     -88, 1e-7};
    return i % period < std::ssize(kSpecial) ? kSpecial[i % period]
                                             : normal(random, i);
  };
}

// Whether two steps give the same bits, as a bool for each element.
inline absl::Status CompareBits(Frame& frame, View a, View b, const View& out) {
  const DataType type = a.type = b.type =
      SizeOf(a.type) == 4 ? kI32 : DataType::kInt16;
  return kernels::Launch(frame, Elementwise{{a, b},
                                            {{Opcode::kInput, type, {0}},
                                             {Opcode::kInput, type, {1}},
                                             {Opcode::kEqual, kBool, {0, 1}}},
                                            out});
}

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_KERNELS_ELEMENTWISE_CASE_H_
