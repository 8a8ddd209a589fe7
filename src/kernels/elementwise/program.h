// Checks an expression and puts it in the form that the kernels interpret.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PROGRAM_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PROGRAM_H_

#include <span>

#include "absl/status/statusor.h"
#include "src/kernels/elementwise/expression_kernel.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::kernels {

absl::StatusOr<Program> Compile(const Expression& expression,
                                std::span<const DataType> input_types);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PROGRAM_H_
