#include "tests/benchmarks/session/handwritten.h"

#include "tests/benchmarks/session/kernels.h"
#include "tests/benchmarks/session/measurement.h"

namespace graphlease::bench {

RawChain::RawChain(cudaStream_t stream, uint32_t* sum, int nodes,
                   bool programmatic)
    : stream_(stream), sum_(sum), nodes_(nodes), programmatic_(programmatic) {
  graph_ = Record(1);
  size_t count = nodes;
  handles_.resize(count);
  Check(cudaGraphGetNodes(graph_, handles_.data(), &count));
  Check(cudaGraphInstantiate(&executable_, graph_, 0));
  Check(cudaGraphUpload(executable_, stream_));
  Check(cudaEventCreateWithFlags(&marker_, cudaEventDisableTiming));
}

RawChain::~RawChain() {
  Check(cudaGraphExecDestroy(executable_));
  Check(cudaGraphDestroy(graph_));
  Check(cudaEventDestroy(marker_));
}

void RawChain::Launch() const { Check(cudaGraphLaunch(executable_, stream_)); }

void RawChain::LaunchAndMark() const {
  Launch();
  Check(cudaEventRecord(marker_, stream_));
}

void RawChain::UpdateAndLaunch(uint32_t amount) const {
  cudaGraph_t graph = Record(amount);
  cudaGraphExecUpdateResultInfo result = {};
  Check(cudaGraphExecUpdate(executable_, graph, &result));
  Launch();
  Check(cudaGraphDestroy(graph));
}

void RawChain::PatchAndLaunch(uint32_t* sums) const {
  uint32_t amount = 1;
  void* arguments[] = {&sums, &amount};
  const cudaKernelNodeParams parameters = {
      .func = reinterpret_cast<void*>(AddKernel()),
      .gridDim = 1,
      .blockDim = 1,
      .kernelParams = arguments};
  for (const int node : {0, 1, nodes_ - 2, nodes_ - 1}) {
    Check(cudaGraphExecKernelNodeSetParams(executable_, handles_[node],
                                           &parameters));
    ++sums;
  }
  Launch();
}

void RawChain::Enqueue(uint32_t amount) const {
  cudaLaunchAttribute edge = {
      cudaLaunchAttributeProgrammaticStreamSerialization};
  edge.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {.gridDim = 1,
                                     .blockDim = 1,
                                     .stream = stream_,
                                     .attrs = &edge,
                                     .numAttrs = programmatic_ ? 1U : 0U};
  const auto* kernel = reinterpret_cast<const void*>(AddKernel(programmatic_));
  uint32_t* sum = sum_;
  void* arguments[] = {&sum, &amount};
  for (int i = 0; i < nodes_; ++i) {
    Check(cudaLaunchKernelExC(&config, kernel, arguments));
  }
}

cudaGraph_t RawChain::Record(uint32_t amount) const {
  Check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
  Enqueue(amount);
  cudaGraph_t graph = nullptr;
  Check(cudaStreamEndCapture(stream_, &graph));
  return graph;
}

}  // namespace graphlease::bench
