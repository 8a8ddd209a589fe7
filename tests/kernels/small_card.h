// Runs a step as on a card of few multiprocessors, so that tensors which a test
// can afford reach the kernels for large ones.

#ifndef GRAPHLEASE_TESTS_KERNELS_SMALL_CARD_H_
#define GRAPHLEASE_TESTS_KERNELS_SMALL_CARD_H_

#include <string>

#include "src/base/status_macros.h"
#include "src/kernels/launch/candidate.h"
#include "tests/kernels/kernel_test.h"

namespace graphlease::test {

inline KernelCase OnSmallCard(KernelCase kernel_case, int multiprocessors = 1) {
  kernel_case.launch = [multiprocessors, launch = kernel_case.launch](
                           Frame& frame, const Inputs& in, const Outputs& out) {
    kernels::Card card = frame.device();
    card.multiprocessors = multiprocessors;
    Frame small(frame.recorder(), card, frame.options());
    for (const View& view : in) small.AddInput(frame.Read(view));
    for (const View& view : out) small.AddOutput(frame.Write(view));
    return launch(small, in, out);
  };
  return kernel_case;
}

// Fails the test if another kernel is chosen.
template <typename Step>
absl::Status LaunchExpecting(const std::string& kernel, Frame& frame,
                             const Step& step) {
  GL_ASSIGN_OR_RETURN(const kernels::Choice choice, Choose(frame, step));
  EXPECT_EQ(choice.kernel.name, kernel);
  return choice.launch(frame);
}

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_KERNELS_SMALL_CARD_H_
