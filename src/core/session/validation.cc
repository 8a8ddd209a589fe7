#include "src/core/session/validation.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"

namespace graphlease::internal {
namespace {

constexpr unsigned char kOtherFiller = 0xa5;

constinit std::atomic<bool> warned_of_missing_watch = false;

bool IsDefault(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy ||
         stream == cudaStreamPerThread;
}

absl::Status Escaped(const std::string& what, cudaStream_t stream) {
  return absl::FailedPreconditionError(absl::StrCat(
      "validation: ", what, " on ",
      IsDefault(stream) ? "the default stream" : "another stream",
      " while the body was recorded, so no replay would run it. Put it on "
      "recorder.stream()"));
}

absl::Status Stale(const std::string& why) {
  return absl::FailedPreconditionError(
      absl::StrCat("validation: a replay would be stale, because ", why));
}

// Deeper and differently filled, so that padding holds other leftovers, be they
// filler or addresses on the stack.
[[gnu::noinline]] absl::StatusOr<std::optional<Recording>> RecordOnAnotherStack(
    Rerecord record) {
  std::array<std::byte, 0x2940> depth;
  auto recording = record(kOtherFiller);
  // Keeps the compiler from dropping the array.
  asm volatile("" : : "r"(depth.data()) : "memory");
  return recording;
}

}  // namespace

absl::StatusOr<bool> WantsValidation(const SessionOptions& options) {
  const char* const variable = std::getenv("GRAPHLEASE_VALIDATE");
  const absl::string_view text =
      absl::StripAsciiWhitespace(variable == nullptr ? "" : variable);
  bool by_environment = false;
  if (!text.empty() && !absl::SimpleAtob(text, &by_environment)) {
    return absl::InvalidArgumentError(
        absl::StrCat("GRAPHLEASE_VALIDATE is '", text, "'; set it to 1 or 0"));
  }
  return options.validate || by_environment;
}

std::unique_ptr<Watch> StartWatchOrWarn() {
  absl::StatusOr<std::unique_ptr<Watch>> watch = Watch::Start();
  if (watch.ok()) return *std::move(watch);
  if (!warned_of_missing_watch.exchange(true)) {
    Warn(absl::StrCat(
        "validation cannot see launches that escape a recording, nor streams "
        "destroyed by code without the destroy guard: ",
        watch.status().message()));
  }
  return nullptr;
}

void EscapeDetector::OnLaunch(cudaStream_t stream, const char* symbol) {
  if (!status_.ok() || !writer_.is_recording() || cuda::IsCapturing(stream))
    return;
  status_ = NoThrow(
      [&] { return Escaped(KernelName(symbol) + " was launched", stream); });
}

void EscapeDetector::OnTransfer(cudaStream_t stream, const char* call) {
  // NCCL uploads what a graph needs on a stream of its own.
  if (!status_.ok() || !writer_.is_recording() || cuda::IsCapturing(stream) ||
      (!IsDefault(stream) && stream != leased_)) {
    return;
  }
  status_ = NoThrow(
      [&] { return Escaped(absl::StrCat(call, "() was called"), stream); });
}

absl::Status CheckReplay(const Recording& held, Footprint& footprint,
                         cudaStream_t stream, Rerecord record) {
  // Work in flight could write that memory too.
  const bool checks_host = footprint.reads_host_memory() && [&] {
    const cuda::CaptureModeScope relaxed;
    return GL_CUDA(cudaStreamQuery, stream).ok();
  }();
  const auto digest = [&] {
    return checks_host ? footprint.HostDigest() : HostRange::Digest();
  };
  const HostRange::Digest before = digest();
  GL_ASSIGN_OR_RETURN(const std::optional<Recording> recording, record(0));
  const HostRange::Digest after = digest();
  if (after.used != before.used) {
    return Stale(
        "the body has written host memory that its work reads. Pass that as a "
        "Scalar, or write it before Run()");
  }
  if (after.guessed != before.guessed && footprint.TakeWarning()) {
    Warn(
        "validation: host memory just behind a pointer that a graph uses "
        "changed while its body was recorded. If the body wrote it, a replay "
        "would be stale: pass that as a Scalar, or write it before Run()");
  }
  if (!recording.has_value() || !held.AssumesSameAlignments(*recording))
    return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(const GraphSnapshot graph, GraphSnapshot::Of(held));
  GL_ASSIGN_OR_RETURN(const GraphSnapshot fresh, GraphSnapshot::Of(*recording));
  if (!graph.Difference(fresh).has_value()) return absl::OkStatus();

  GL_ASSIGN_OR_RETURN(const std::optional<Recording> second,
                      RecordOnAnotherStack(record));
  if (!second.has_value()) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(const GraphSnapshot again, GraphSnapshot::Of(*second));
  const std::optional<std::string> difference = graph.Difference(fresh, &again);
  if (!difference.has_value()) return absl::OkStatus();
  return Stale(absl::StrCat(
      "the body now records ", *difference,
      ". It reads something that changed and is not among its arguments; pass "
      "that to Run()"));
}

}  // namespace graphlease::internal
