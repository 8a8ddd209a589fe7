// The straight-line elementwise kernel, against the interpreter.

#include <cmath>
#include <string>
#include <vector>

#include "src/base/status_macros.h"
#include "tests/kernels/elementwise_case.h"
#include "tests/kernels/kernel_test.h"

namespace graphlease::test {
namespace {

using enum Opcode;
using X = const Values&;

constexpr char kPipeline[] = "straight-line elementwise";

struct Chain {
  const char* name;
  // Values 0 to 3 are the inputs.
  Expression rest;
  bool fits = true;
};

std::vector<Chain> Chains(DataType t) {
  const auto number = [t](double real) {
    return Instruction{.type = t, .real = real};
  };
  return {{"sum and ReLU", {{kAdd, t, {0, 1}}, {kRelu, t, {4}}}},
          {"one minus", {number(1), {kSub, t, {4, 0}}}},
          {"quotient", {{kDiv, t, {0, 3}}}},
          {"norm and SiLU",
           {{kSub, t, {0, 2}},
            {kMul, t, {4, 3}},
            {kAdd, t, {5, 2}},
            {kSigmoid, t, {6}},
            {kMul, t, {6, 7}}}},
          {"rounded norm",
           {{kMul, t, {0, 2}},
            {kAdd, t, {4, 3}},
            {kCast, t, {5}},
            {kSigmoid, t, {6}},
            {kMul, t, {7, 6}},
            {kSub, t, {8, 1}}}},
          {"gate", {{kSigmoid, t, {2}}, {kMul, t, {0, 4}}, {kAdd, t, {1, 5}}}},
          {"hard gate",
           {number(1.0 / 6),
            {kMul, kF32, {2, 4}},
            number(0.5),
            {kAdd, kF32, {5, 6}},
            number(0.25),
            {kMax, kF32, {7, 8}},
            number(1),
            {kMin, kF32, {9, 10}},
            {kCast, t, {11}},
            {kMul, t, {12, 0}}}},
          {"leaky ReLU",
           {number(0),
            {kLess, kBool, {0, 4}},
            number(0.1),
            {kMul, t, {0, 6}},
            {kSelect, t, {5, 7, 0}}}},
          {"ELU",
           {number(0),
            {kLess, kBool, {0, 4}},
            number(1.5),
            {kExpm1, t, {0}},
            {kMul, t, {6, 7}},
            {kSelect, t, {5, 8, 0}}}},
          {"softmax", {{kSub, t, {0, 3}}, {kExp, t, {4}}, {kMul, t, {5, 2}}}},
          {"bounds", {{kMax, t, {0, 2}}, {kMin, t, {4, 1}}}},
          {"gated GELU", {{kGelu, t, {1}}, {kMul, t, {0, 4}}}, t == kF16},
          {"tanh GELU", {{kGeluTanh, t, {1}}}, t == kF16},
          {"two products",
           {{kMul, t, {0, 2}}, {kMul, t, {1, 3}}, {kAdd, t, {4, 5}}},
           false},
          {"a value subtracted", {{kMul, t, {0, 2}}, {kSub, t, {1, 4}}}, false},
          {"another leak",
           {number(0),
            {kLess, kBool, {1, 4}},
            number(0.1),
            {kMul, t, {0, 6}},
            {kSelect, t, {5, 7, 0}}},
           false}};
}

class PipelineTest : public KernelTest {
 protected:
  // The result is bools.
  void ExpectOnThePipeline(const std::vector<Operand>& inputs,
                           const Expression& expression,
                           const Formula& formula) {
    bool was_chosen = false;
    KernelCase truths = ElementwiseCase(
        inputs, expression, DenseLayout(kBool, inputs[0].layout.dims), formula);
    truths.launch = [&](Frame& frame, const Inputs& in,
                        const Outputs& out) -> absl::Status {
      const Elementwise step = {in, expression, out[0]};
      GL_ASSIGN_OR_RETURN(const kernels::Choice choice, Choose(frame, step));
      was_chosen |= choice.kernel.Title() == kPipeline;
      return choice.launch(frame);
    };
    ExpectMatchesReference(truths);
    EXPECT_TRUE(was_chosen);
  }

  // The interpreter takes the step when the output has gaps within its rows.
  void ExpectTheInterpretersBits(const Chain& chain, DataType type,
                                 const std::vector<Layout>& layouts,
                                 DataType result) {
    SCOPED_TRACE(chain.name);
    Expression expression;
    std::vector<Operand> inputs;
    for (int i = 0; i < std::ssize(layouts); ++i) {
      expression.push_back({kInput, type, {static_cast<uint8_t>(i)}});
      inputs.push_back({layouts[i], WithSpecialValues(31 + 6 * i)});
    }
    expression.insert(expression.end(), chain.rest.begin(), chain.rest.end());
    const Dims dims = layouts[0].dims;
    bool was_chosen = false;
    KernelCase both = ElementwiseCase(inputs, {}, DenseLayout(kBool, dims),
                                      [](X) { return 1; });
    both.launch = [&](Frame& frame, const Inputs& in,
                      const Outputs& out) -> absl::Status {
      GL_ASSIGN_OR_RETURN(const View dense, frame.Scratch(result, dims));
      GL_ASSIGN_OR_RETURN(View spaced,
                          frame.Scratch(result, {2, dense.count()}));
      spaced = DenseView(spaced.buffer, result, dims);
      for (int64_t& stride : spaced.strides) stride *= 2;
      const Elementwise step = {in, expression, dense};
      GL_ASSIGN_OR_RETURN(const kernels::Choice choice, Choose(frame, step));
      was_chosen |= choice.kernel.Title() == kPipeline;
      GL_RETURN_IF_ERROR(choice.launch(frame));
      GL_RETURN_IF_ERROR(LaunchExpecting("fused elementwise", frame,
                                         Elementwise{in, expression, spaced}));
      return CompareBits(frame, dense, spaced, out[0]);
    };
    ExpectMatchesReference(both);
    EXPECT_EQ(was_chosen, chain.fits);
  }
};

TEST_F(PipelineTest, GivesTheBitsOfTheInterpreter) {
  const Dims dims = {3, 37, 24};
  for (const DataType type : kFloatTypes) {
    const Layout dense = DenseLayout(type, dims);
    const Layout slice = {type, 8, dims, {37 * 40, 40, 1}};
    for (const Chain& chain : Chains(type)) {
      // A value for each channel of each image, and one for each row.
      ExpectTheInterpretersBits(chain, type,
                                {dense,
                                 slice,
                                 {kF32, 0, dims, {24, 0, 1}},
                                 {type, 1, dims, {37, 1, 0}}},
                                type);
      ExpectTheInterpretersBits(chain, type,
                                {slice,
                                 {type, 0, dims, {0, 0, 1}},
                                 dense,
                                 {type, 48, dims, {-24, 72, 1}}},
                                type == kF32 ? kF16 : kF32);
    }
  }
}

TEST_F(PipelineTest, NegatesAndRoundsAScalar) {
  const Dims dims = {37, 24};
  const Layout dense = DenseLayout(kF16, dims);
  const Expression clip = {{kNeg, kF32, {1}},
                           {kCast, kF16, {2}},
                           {kMax, kF16, {0, 3}},
                           {kCast, kF16, {1}},
                           {kMin, kF16, {4, 5}}};
  ExpectTheInterpretersBits({"a scalar", clip}, kF16,
                            {dense, {kF32, 0, dims, {1, 0}}}, kF32);
  ExpectTheInterpretersBits({"a row", clip, false}, kF16,
                            {dense, {kF32, 0, dims, {0, 1}}}, kF32);
}

TEST_F(PipelineTest, Compares) {
  const auto holds = [](Opcode opcode, Number a, Number b) {
    return opcode == kEqual ? a == b : opcode == kLess ? a < b : a <= b;
  };
  for (const DataType type : kFloatTypes) {
    const Layout layout = DenseLayout(type, {37, 24});
    for (const Opcode opcode : {kEqual, kLess, kLessOrEqual}) {
      for (const bool mirrors : {false, true}) {
        Expression expression = {{kInput, type, {0}},
                                 {kInput, type, {1}},
                                 {kAbs, type, {0}},
                                 {opcode, kBool, {2, 1}}};
        if (mirrors) expression.back().operands = {1, 2};
        ExpectOnThePipeline({{layout, Cycle({NAN, -1, 0, 2, -INFINITY})},
                             {layout, Cycle({1, NAN, 0, INFINITY})}},
                            expression, [&](X x) {
                              return mirrors
                                         ? holds(opcode, x[1], std::abs(x[0]))
                                         : holds(opcode, std::abs(x[0]), x[1]);
                            });
      }
    }
  }
}

TEST_F(PipelineTest, LooksUpTheLogicOfOneOrTwoBools) {
  const Dims dims = {131, 48};
  const Operand dense = {DenseLayout(kBool, dims)};
  const Operand row = {{kBool, 16, dims, {0, 1}}};
  const Instruction a = {kInput, kBool, {0}};
  const Instruction b = {kInput, kBool, {1}};
  ExpectOnThePipeline({dense}, {a, {kNot, kBool}},
                      [](X x) { return x[0] == 0; });
  ExpectOnThePipeline({row, dense},
                      {a, b, {kNot, kBool, {1}}, {kAnd, kBool, {0, 2}}},
                      [](X x) { return x[0] > x[1]; });
  ExpectOnThePipeline({dense, row},
                      {a, b, {kEqual, kBool, {0, 1}}, {kOr, kBool, {2, 1}}},
                      [](X x) { return x[0] <= x[1]; });
  ExpectOnThePipeline({dense, dense}, {a, b, {kXor, kBool, {0, 1}}},
                      [](X x) { return x[0] != x[1]; });
}

TEST_F(PipelineTest, WritesASliceOfFourAxes) {
  const Dims dims = {2, 3, 5, 16};
  ExpectMatchesReference(ElementwiseCase(
      {{DenseLayout(kF16, dims)}, {{kF16, 0, dims, {16, 0, 32, 1}}}},
      {{kInput, kF16, {0}}, {kInput, kF16, {1}}, {kMul, kF16, {0, 1}}},
      {kF16, 8, dims, {24, 48, 144, 1}}, [](X x) { return x[0] * x[1]; }));
}

}  // namespace
}  // namespace graphlease::test
