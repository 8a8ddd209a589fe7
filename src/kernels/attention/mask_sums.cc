#include "src/kernels/attention/mask_sums.h"

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/kernels/attention/mask_sums_kernel.h"
#include "src/kernels/launch/launch_shapes.h"

namespace graphlease::kernels {

absl::Status SumRows(Recorder& recorder, DataType type,
                     const In<std::byte>& mask, const Scalar<int64_t>& width,
                     const Out<std::byte>& sums) {
  GL_ASSIGN_OR_RETURN(
      const LaunchShape shape,
      BlockShape(static_cast<int64_t>(sums.size() / SizeOf(type)),
                 dim3(kMaskSumThreads)));
  return recorder.Launch("mask_sums", MaskSumKernelFor(type), shape, mask,
                         width, sums);
}

}  // namespace graphlease::kernels
