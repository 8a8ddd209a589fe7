#include "tests/benchmarks/session/handwritten.h"

#include "tests/benchmarks/session/kernels.h"
#include "tests/benchmarks/session/measurement.h"

namespace graphlease::bench {

RawChain::RawChain(cudaStream_t stream, uint32_t* sum, int nodes,
                   bool programmatic)
    : stream_(stream), sum_(sum), nodes_(nodes), programmatic_(programmatic) {
  cudaGraph_t graph = Record(1);
  Check(cudaGraphInstantiate(&executable_, graph, 0));
  Check(cudaGraphUpload(executable_, stream_));
  Check(cudaGraphDestroy(graph));
  Check(cudaEventCreateWithFlags(&marker_, cudaEventDisableTiming));
}

RawChain::~RawChain() {
  Check(cudaGraphExecDestroy(executable_));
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

cudaGraph_t RawChain::Record(uint32_t amount) const {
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
  Check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
  for (int i = 0; i < nodes_; ++i) {
    Check(cudaLaunchKernelExC(&config, kernel, arguments));
  }
  cudaGraph_t graph = nullptr;
  Check(cudaStreamEndCapture(stream_, &graph));
  return graph;
}

}  // namespace graphlease::bench
