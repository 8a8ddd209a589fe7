#ifndef GRAPHLEASE_SRC_CORE_CUDA_NVTX_RANGE_H_
#define GRAPHLEASE_SRC_CORE_CUDA_NVTX_RANGE_H_

namespace graphlease::cuda {

// A range in the "graphlease" domain of a profiler's timeline. Costs a few
// nanoseconds when none is attached.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name);
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();
};

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_NVTX_RANGE_H_
