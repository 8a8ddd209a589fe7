#ifndef GRAPHLEASE_SRC_CORE_RECORDER_KERNEL_LAUNCHER_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_KERNEL_LAUNCHER_H_

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/core/cuda/device_traits.h"
#include "src/core/graph/patch_site.h"
#include "src/core/graph/recording_writer.h"

namespace graphlease::internal {

inline bool HasProgrammaticEdges(const DeviceTraits& device) {
  return device.architecture >= 90;
}

// Launches the kernels of one call of a body, and asks CUDA about each only
// once. It must not outlive that call: a library may be unloaded after it, and
// another's kernels take the same handles.
class KernelLauncher {
 public:
  // `writer` is null unless the call is being recorded.
  KernelLauncher(const DeviceTraits& device, RecordingWriter* writer)
      : device_(device), writer_(writer) {}

  // Every argument has its data. Those named in `bound` follow their binding.
  absl::Status Launch(const KernelHandle& kernel, const LaunchShape& shape,
                      std::span<const KernelArgument> arguments,
                      const BoundParameters& bound, cudaStream_t stream);

  const DeviceTraits& device() const { return device_; }

 private:
  // A kernel as the current context has it.
  struct Loaded {
    KernelHandle handle = {};
    CUfunction function = nullptr;
    // Dynamic shared memory that it is known to be allowed.
    size_t shared_bytes = 0;
  };
  static constexpr int kPlaceBits = 6;

  absl::Status AllowSharedMemory(Loaded& loaded, size_t bytes) const;
  absl::Status Enqueue(CUfunction function, const LaunchShape& shape,
                       std::span<const KernelArgument> arguments,
                       cudaStream_t stream) const;

  const DeviceTraits& device_;
  RecordingWriter* const writer_;
  // By the hash of the kernel, which takes the place of any other there.
  std::array<Loaded, 1 << kPlaceBits> loaded_ = {};
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_KERNEL_LAUNCHER_H_
