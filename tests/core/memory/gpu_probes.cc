#include <cuda_runtime_api.h>
#include <malloc.h>

#include "tests/core/contract/cuda_objects.h"
#include "tests/core/memory/probes.h"

namespace graphlease::test {

int64_t DriverBytes() {
  size_t free = 0;
  size_t total = 0;
  EXPECT_CUDA_OK(cudaMemGetInfo(&free, &total));
  return static_cast<int64_t>(total - free + mallinfo2().uordblks);
}

// Host memory only: one granule of device memory is more than this.
int64_t DriverBytesNoise() { return int64_t{1} << 19; }

}  // namespace graphlease::test
