// The peer: what a careful user writes with the CUDA runtime alone.

#ifndef GRAPHLEASE_TESTS_BENCHMARKS_SESSION_HANDWRITTEN_H_
#define GRAPHLEASE_TESTS_BENCHMARKS_SESSION_HANDWRITTEN_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <vector>

namespace graphlease::bench {

// A graph of `nodes` kernels in a row, each of which adds one to *sum.
class RawChain {
 public:
  RawChain(cudaStream_t stream, uint32_t* sum, int nodes,
           bool programmatic = false);
  RawChain(const RawChain&) = delete;
  RawChain& operator=(const RawChain&) = delete;
  ~RawChain();

  void Launch() const;
  // Also records an event, the least that a drain could wait on.
  void LaunchAndMark() const;
  // Launches the kernels one by one.
  void Enqueue(uint32_t amount = 1) const;
  // Records the chain again to add `amount`, updates the graph and launches it.
  void UpdateAndLaunch(uint32_t amount) const;
  // Points the first two and the last two kernels at `sums`, and launches.
  void PatchAndLaunch(uint32_t* sums) const;

 private:
  cudaGraph_t Record(uint32_t amount) const;

  cudaStream_t stream_;
  uint32_t* sum_;
  int nodes_;
  bool programmatic_;
  cudaGraph_t graph_ = nullptr;
  std::vector<cudaGraphNode_t> handles_;
  cudaGraphExec_t executable_ = nullptr;
  cudaEvent_t marker_ = nullptr;
};

}  // namespace graphlease::bench

#endif  // GRAPHLEASE_TESTS_BENCHMARKS_SESSION_HANDWRITTEN_H_
