// A stream is held by a kernel that watches pinned memory. A blocking host
// function would not do: CUDA may run those one after another, so one closed
// gate would keep every other closed.

#include "graphlease/testing/internal/stream_hold.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"
#include "src/core/cuda/ptx_kernel.h"
#include "src/core/runtime/process.h"

namespace graphlease::internal {

// Both hold a ticket. Tickets only grow, so a slot can be used again before the
// kernel of its last user has looked at it.
struct HoldFlags {
  uint64_t opened;
  uint64_t timed_out;
};

// Reused and never freed, because cudaFreeHost() would wait behind other gates.
struct HoldSlot {
  const cuda::Context context;
  HoldFlags* const flags;
  HoldSlot* const next;
  std::atomic<bool> in_use = true;
};

namespace {

constexpr char kPtx[] = R"(
.version 8.4
.target sm_75
.address_size 64

.visible .entry graphlease_gate(.param .u64 flags, .param .u64 ticket,
                                .param .u64 timeout) {
  .reg .pred %test;
  .reg .b64 %flags, %ticket, %timeout, %start, %opened, %elapsed;
  ld.param.u64 %flags, [flags];
  ld.param.u64 %ticket, [ticket];
  ld.param.u64 %timeout, [timeout];
  mov.u64 %start, %globaltimer;
LOOK:
  ld.volatile.u64 %opened, [%flags];
  setp.ge.u64 %test, %opened, %ticket;
  @%test ret;
  mov.u64 %elapsed, %globaltimer;
  sub.s64 %elapsed, %elapsed, %start;
  setp.lt.s64 %test, %elapsed, %timeout;
  @%test bra LOOK;
  st.volatile.u64 [%flags + 8], %ticket;
  membar.sys;
  ret;
}
)";

constinit cuda::PtxKernel gate_kernel("graphlease_gate", kPtx);
constinit std::mutex hold_mutex;
constinit HoldSlot* slots = nullptr;
constinit std::atomic<uint64_t> last_ticket = 0;

absl::StatusOr<HoldSlot*> TakeSlot(const cuda::Context& context) {
  const std::lock_guard lock(hold_mutex);
  for (HoldSlot* slot = slots; slot != nullptr; slot = slot->next) {
    if (slot->context == context && !slot->in_use.exchange(true)) return slot;
  }
  // Many at once, as allocating too may wait behind a gate.
  constexpr int kSlotsPerPage = 256;
  void* page = nullptr;
  GL_RETURN_IF_ERROR(
      GL_CUDA(cudaMallocHost, &page, kSlotsPerPage * sizeof(HoldFlags)));
  for (int i = 0; i < kSlotsPerPage; ++i) {
    HoldFlags* const flags = static_cast<HoldFlags*>(page) + i;
    *flags = {};
    slots = new HoldSlot{context, flags, slots, i == kSlotsPerPage - 1};
  }
  return slots;
}

absl::Status CheckNotCapturing(cudaStream_t stream) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaStreamIsCapturing, stream, &capture));
  if (capture == cudaStreamCaptureStatusNone) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "a gate cannot hold a stream that is being captured. Close it before the "
      "graph is launched instead");
}

}  // namespace

absl::Status StreamHold::Begin(cudaStream_t stream,
                               std::chrono::nanoseconds timeout) {
  if (timeout.count() <= 0) {
    return absl::InvalidArgumentError("a gate's timeout must be positive");
  }
  GL_RETURN_IF_ERROR(StartProcess());
  const bool is_default = stream == nullptr || stream == cudaStreamPerThread;
  GL_ASSIGN_OR_RETURN(
      const cuda::Context context,
      cuda::Context::Of(is_default ? cudaStreamLegacy : stream));
  const cuda::ContextScope scope(context);
  GL_RETURN_IF_ERROR(scope.status());
  const cuda::CaptureModeScope relaxed;
  GL_RETURN_IF_ERROR(CheckNotCapturing(stream));
  GL_ASSIGN_OR_RETURN(cudaKernel_t kernel, gate_kernel.Get());
  GL_ASSIGN_OR_RETURN(slot_, TakeSlot(context));
  ticket_ = ++last_ticket;
  HoldFlags* flags = slot_->flags;
  int64_t nanoseconds = timeout.count();
  void* arguments[] = {static_cast<void*>(&flags), &ticket_, &nanoseconds};
  return GL_CUDA(cudaLaunchKernel, kernel, 1, 1, arguments, 0, stream);
}

void StreamHold::Open() {
  // A reset takes the pinned memory with it.
  if (slot_ == nullptr || !slot_->context.exists()) return;
  std::atomic_ref(slot_->flags->opened) = ticket_;
}

absl::Status StreamHold::End() {
  Open();
  HoldSlot* const slot = std::exchange(slot_, nullptr);
  if (slot == nullptr || !slot->context.exists()) return absl::OkStatus();
  const bool timed_out = std::atomic_ref(slot->flags->timed_out) == ticket_;
  slot->in_use = false;
  if (!timed_out) return absl::OkStatus();
  return absl::DeadlineExceededError(
      "the gate timed out and gave way, so something waited behind it. Open it "
      "before, or from another thread during, any call that waits for the "
      "stream, frees memory or launches a kernel for the first time");
}

}  // namespace graphlease::internal
