// The first pass of a norm or softmax whose rows are too long for one block to
// hold. The second is an elementwise step.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_ROW_STATISTICS_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_ROW_STATISTICS_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/frame.h"
#include "src/kernels/reduction/row_statistics_kernel.h"

namespace graphlease::kernels {

// Fp32 views of scratch with the input's dims, repeated along each row.
struct RowStatistics {
  View offset;
  View factor;
};

// `input` has been checked, and is not empty.
absl::StatusOr<RowStatistics> LaunchRowStatistics(Frame& frame,
                                                  const View& input,
                                                  Statistic statistic,
                                                  float epsilon = 0);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_ROW_STATISTICS_H_
