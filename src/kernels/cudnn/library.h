// Opens cuDNN when the first convolution needs it.

#ifndef GRAPHLEASE_SRC_KERNELS_CUDNN_LIBRARY_H_
#define GRAPHLEASE_SRC_KERNELS_CUDNN_LIBRARY_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/kernels/cudnn/abi.h"

namespace graphlease::kernels::cudnn {

// The cuDNN 9 that the process has loaded already, such as PyTorch's, or else
// the one that the loader finds. The error says why there is none to use. It
// stays loaded for good, as pooled handles may outlive this code.
absl::StatusOr<const Api*> Library();

// That error, for the first caller after Library() has failed. Loads nothing.
absl::Status TakeLoadFailure();

// For what a function of `api` returned.
absl::Status ToStatus(const Api& api, int status, const char* call);

}  // namespace graphlease::kernels::cudnn

#endif  // GRAPHLEASE_SRC_KERNELS_CUDNN_LIBRARY_H_
