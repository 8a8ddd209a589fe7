// libtorch operators as a body. Their temporaries come from libtorch's caching
// allocator, which makes no CUDA call when it hands a block to another tensor.
// The hooks give each graph a private pool for as long as it lives.

#include <ATen/core/Tensor.h>
#include <ATen/ops/full.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/mm.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <set>
#include <vector>

#include "graphlease/graphlease.h"

namespace {

graphlease::RecordingHooks TorchHooks(c10::DeviceIndex device) {
  namespace allocator = c10::cuda::CUDACachingAllocator;
  // libtorch numbers its own pools from one.
  const auto pool = [](uint64_t recording) {
    return c10::cuda::MempoolId_t(0, ~recording);
  };
  // It counts a pool's users, and each begin adds one.
  const auto begun = std::make_shared<std::set<uint64_t>>();
  const auto begin = [=](uint64_t recording, cudaStream_t stream) {
    allocator::beginAllocateToPool(
        device, pool(recording),
        [stream](cudaStream_t used) { return used == stream; });
    if (!begun->insert(recording).second)
      allocator::releasePool(device, pool(recording));
  };
  const auto end = [=](uint64_t recording) {
    allocator::endAllocateToPool(device, pool(recording));
  };
  const auto graph_end = [=](uint64_t recording) {
    begun->erase(recording);
    allocator::releasePool(device, pool(recording));
  };
  return {begin, end, graph_end};
}

absl::Status Run() {
  constexpr int kCalls = 12;
  const c10::cuda::CUDAStream stream = c10::cuda::getStreamFromPool();
  const c10::cuda::CUDAStreamGuard on_stream(stream);
  const c10::DeviceIndex device = stream.device_index();
  const auto lease = graphlease::StreamLease::Borrow(stream.stream());
  if (!lease.ok()) return lease.status();
  auto session = graphlease::Session::Create(lease->token(),
                                             {.hooks = TorchHooks(device)});
  if (!session.ok()) return session.status();

  const auto on_gpu = at::TensorOptions(at::kCUDA).dtype(at::kFloat);
  const at::Tensor w = at::full({64, 64}, 1.0 / 64, on_gpu);
  const at::Tensor x = w.clone();
  const at::Tensor y = w.clone();
  const graphlease::Frozen body([&](graphlease::Recorder& recorder) {
    const c10::cuda::CUDAStreamGuard guard(
        c10::cuda::getStreamFromExternal(recorder.stream(), device));
    y.copy_(at::gelu(at::mm(x, w)).add(1));
  });

  // These are of the temporaries' size, so they would be given their blocks.
  std::vector<at::Tensor> answers;
  for (int i = 1; i <= kCalls; ++i) {
    x.fill_(10 * i);
    if (absl::Status status = session->Run(0, body); !status.ok())
      return status;
    answers.push_back(y.clone());
  }
  for (int i = 1; i <= kCalls; ++i) {
    if (!answers[i - 1].eq(10 * i + 1).all().item<bool>())
      return absl::InternalError("an answer was overwritten");
  }
  std::printf("%d answers right: %ld replays\n", kCalls,
              session->stats().replays);
  return session->Close();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
