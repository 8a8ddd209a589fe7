// The activations of epilogues, from their definitions.

#ifndef GRAPHLEASE_TESTS_MODEL_ACTIVATION_REFERENCE_H_
#define GRAPHLEASE_TESTS_MODEL_ACTIVATION_REFERENCE_H_

#include <algorithm>
#include <cmath>
#include <numbers>

#include "src/tensor/activation.h"

namespace graphlease::model {

template <typename Real>
Real Activate(Activation activation, Real x) {
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return x < 0 ? 0 : x;
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kGeluTanh:
      return x / 2 *
             (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<Real>) *
                            (x + Real{0.044715} * x * x * x)));
    case Activation::kGelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2_v<Real>);
    case Activation::kHardSwish:
      return x * std::clamp<Real>(x + 3, 0, 6) / 6;
    case Activation::kRelu6:
      return std::clamp<Real>(x, 0, 6);
  }
  return x;
}

}  // namespace graphlease::model

#endif  // GRAPHLEASE_TESTS_MODEL_ACTIVATION_REFERENCE_H_
