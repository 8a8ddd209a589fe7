// A convolution and its reference.

#ifndef GRAPHLEASE_TESTS_KERNELS_CONVOLUTION_CASE_H_
#define GRAPHLEASE_TESTS_KERNELS_CONVOLUTION_CASE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "src/kernels/cudnn/plan_store.h"
#include "src/kernels/image/convolution_paths.h"
#include "src/kernels/image/image.h"
#include "tests/kernels/image_case.h"
#include "tests/kernels/kernel_test.h"
#include "tests/model/image_reference.h"

namespace graphlease::test {

using kernels::cudnn::PlanStore;

struct ConvolutionShape {
  ConvolutionForm form;
  Dims in;
  Dims out;
  // None, the bias, or the bias and the residual.
  size_t terms = 1;
};

using Path = std::function<absl::Status(Frame&, Convolution)>;

inline absl::Status AsChosen(Frame& frame, const Convolution& convolution) {
  return kernels::Launch(frame, convolution);
}

// Whatever its size.
inline absl::Status OnCudnnIfPossible(Frame& frame,
                                      const Convolution& convolution) {
  if (const kernels::Offer offer = OfferCudnn(frame, convolution);
      offer.launch) {
    absl::Status status = offer.launch(frame);
    if (!absl::IsUnimplemented(status)) return status;
  }
  return AsChosen(frame, convolution);
}

inline KernelCase ConvolutionCase(const ConvolutionShape& shape, DataType type,
                                  PlanStore* plans, bool allow_tf32 = false,
                                  const Path& path = OnCudnnIfPossible) {
  const ConvolutionForm& form = shape.form;
  const int64_t from = shape.in.back();
  const int64_t to = shape.out.back();
  Dims filter = {form.transposed ? from : to};
  for (const WindowAxis& axis : form.window) filter.push_back(axis.taps);
  filter.push_back((form.transposed ? to : from) / form.groups);
  std::vector<Operand> inputs;
  for (const Dims& dims : {shape.in, filter, Dims{to}, shape.out}) {
    if (inputs.size() < 2 + shape.terms)
      inputs.push_back({DenseLayout(type, dims)});
  }
  return {inputs,
          {DenseLayout(type, shape.out)},
          [=](Frame& frame, const Inputs& in, const Outputs& out) {
            Convolution convolution = {
                .form = form, .in = in[0], .filter = in[1], .out = out[0]};
            frame.options() = {allow_tf32, /*allow_cudnn=*/plans != nullptr};
            frame.cudnn_plans = plans;
            if (in.size() > 2) convolution.bias = in[2];
            if (in.size() > 3) convolution.residual = in[3];
            return path(frame, convolution);
          },
          [=](std::vector<Values> in) {
            in.resize(4);
            return Result(model::Convolve(
                form, {shape.in, Doubles(in[0])}, {filter, Doubles(in[1])},
                Doubles(in[2]), Doubles(in[3]), shape.out));
          }};
}

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_KERNELS_CONVOLUTION_CASE_H_
