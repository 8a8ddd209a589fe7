// What an attention kernel does with scores that are replaced or not finite.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_SOFTMAX_RULES_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_SOFTMAX_RULES_H_

namespace graphlease::kernels {

struct SoftmaxRules {
  // As in Attention. NaN, which no mask reaches, stands for none.
  float fill_threshold;
  // Whether a row gives zeros if its total weight is zero, and if it is NaN.
  bool zeroes_empty_rows;
  bool zeroes_nan_rows;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_SOFTMAX_RULES_H_
