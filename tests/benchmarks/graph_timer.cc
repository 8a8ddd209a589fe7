#include "tests/benchmarks/graph_timer.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"
#include "src/core/recorder/library_support.h"

namespace graphlease::kernels {

absl::Status GraphTimer::Start(size_t bytes) {
  GL_ASSIGN_OR_RETURN(lease_, StreamLease::Create());
  GL_ASSIGN_OR_RETURN(session_,
                      Session::Create(lease_.token(), {.require_capture = true,
                                                       .trust_bodies = true}));
  GL_RETURN_IF_ERROR(GL_CUDA(cudaEventCreate, &start_));
  GL_RETURN_IF_ERROR(GL_CUDA(cudaEventCreate, &stop_));
  void* memory = nullptr;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaMalloc, &memory, bytes));
  memory_ = static_cast<std::byte*>(memory);
  bytes_ = bytes;
  return session_.RunEagerly([&](Recorder& recorder) {
    device_ = kernels::CardOf(internal::DeviceOf(recorder)).value();
  });
}

absl::Status GraphTimer::Fill(DataType type) const {
  std::mt19937 random;
  std::normal_distribution<float> normal;
  const size_t size = SizeOf(type);
  // A prime count, so that rows differ.
  std::vector<std::byte> values(size * 65537);
  for (size_t at = 0; at < values.size(); at += size) {
    const float wide = normal(random);
    const __half half = wide;
    const __nv_bfloat16 brain = wide;
    const void* value = &wide;
    if (type == DataType::kFloat16) value = &half;
    if (type == DataType::kBFloat16) value = &brain;
    std::memcpy(&values[at], value, size);
  }
  GL_RETURN_IF_ERROR(Copy(memory_, values.data(), values.size()));
  for (size_t done = values.size(); done < bytes_; done *= 2) {
    GL_RETURN_IF_ERROR(
        Copy(memory_ + done, memory_, std::min(done, bytes_ - done)));
  }
  return absl::OkStatus();
}

absl::Status GraphTimer::Copy(void* to, const void* from, size_t bytes) const {
  GL_RETURN_IF_ERROR(GL_CUDA(cudaMemcpyAsync, to, from, bytes,
                             cudaMemcpyDefault, lease_.stream()));
  return GL_CUDA(cudaStreamSynchronize, lease_.stream());
}

absl::Status GraphTimer::Spoil(void* to, size_t bytes) const {
  GL_RETURN_IF_ERROR(
      GL_CUDA(cudaMemsetAsync, to, 0xff, bytes, lease_.stream()));
  return GL_CUDA(cudaStreamSynchronize, lease_.stream());
}

absl::Status GraphTimer::RunEagerly(const Body& body) {
  return session_.RunEagerly(body);
}

absl::StatusOr<GraphTimer::Timing> GraphTimer::Time(const Body& body) {
  constexpr int kReplays = 4;
  GL_RETURN_IF_ERROR(session_.Capture(
      0, Frozen([&](Recorder& recorder) { return body(recorder); })));
  // The first replay keeps the device busy while the others are queued.
  GL_RETURN_IF_ERROR(session_.Replay(0));
  GL_RETURN_IF_ERROR(GL_CUDA(cudaEventRecord, start_, lease_.stream()));
  for (int i = 0; i < kReplays; ++i) GL_RETURN_IF_ERROR(session_.Replay(0));
  GL_RETURN_IF_ERROR(GL_CUDA(cudaEventRecord, stop_, lease_.stream()));
  GL_RETURN_IF_ERROR(GL_CUDA(cudaEventSynchronize, stop_));
  float milliseconds = 0;
  GL_RETURN_IF_ERROR(
      GL_CUDA(cudaEventElapsedTime, &milliseconds, start_, stop_));
  GL_ASSIGN_OR_RETURN(const GraphInfo graph, session_.Inspect(0));
  GL_RETURN_IF_ERROR(session_.Evict(0));
  return Timing{1000.0 * milliseconds / kReplays, graph.nodes};
}

}  // namespace graphlease::kernels
