#include "src/core/session/validation.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <unordered_set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"
#include "src/core/cuda/pointers.h"

namespace graphlease::internal {
namespace {

constexpr unsigned char kOtherFiller = 0xa5;

constinit std::atomic<bool> warned_of_missing_watch = false;

std::vector<size_t> AlignmentsOf(const Recording& recording) {
  std::vector<size_t> alignments;
  alignments.reserve(recording.binding_uses.size());
  for (const BindingUse& use : recording.binding_uses)
    alignments.push_back(use.alignment);
  return alignments;
}

// Deeper and differently filled, so that padding holds other leftovers, be they
// filler or addresses on the stack.
[[gnu::noinline]] absl::StatusOr<Recording> RecordOnAnotherStack(
    Baseline::Rerecord record) {
  std::array<std::byte, 0x2940> depth;
  absl::StatusOr<Recording> recording = record(kOtherFiller);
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
  if (!status_.ok()) return;
  const bool is_default = stream == nullptr || stream == cudaStreamLegacy ||
                          stream == cudaStreamPerThread;
  status_ = NoThrow([&] {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (!is_default &&
        (!GL_CUDA(cudaStreamIsCapturing, stream, &capture).ok() ||
         capture != cudaStreamCaptureStatusNone)) {
      return absl::OkStatus();
    }
    return absl::FailedPreconditionError(absl::StrCat(
        "validation: ", KernelName(symbol), " was launched on ",
        is_default ? "the default stream" : "another stream",
        " while the body was recorded, so no replay would run it. Launch it on "
        "recorder.stream()"));
  });
}

[[gnu::noinline]] void FillStack(unsigned char filler) {
  std::array<unsigned char, size_t{32} << 10> stack;
  stack.fill(filler);
  // Keeps the compiler from dropping the stores.
  asm volatile("" : : "r"(stack.data()) : "memory");
}

absl::StatusOr<std::unique_ptr<Baseline>> Baseline::Of(
    const Recording& recording) {
  Baseline baseline;
  GL_ASSIGN_OR_RETURN(baseline.snapshot_, GraphSnapshot::Of(recording));
  baseline.alignments_ = AlignmentsOf(recording);
  // Any aligned word of a parameter may be an address.
  std::unordered_set<uint64_t> seen = {0};
  for (size_t node = 0; node < baseline.snapshot_.nodes.size(); ++node) {
    for (const auto& parameter : baseline.snapshot_.nodes[node].parameters) {
      uint64_t word = 0;
      for (size_t at = 0; at + sizeof(word) <= parameter.size();
           at += sizeof(word)) {
        std::memcpy(&word, &parameter[at], sizeof(word));
        if (!seen.insert(word).second) continue;
        if (const std::optional<uint64_t> id = cuda::AllocationId(word)) {
          baseline.buffers_.push_back({word, *id, node});
        }
      }
    }
  }
  return std::make_unique<Baseline>(std::move(baseline));
}

absl::Status Baseline::CheckBuffers() const {
  for (const Buffer& buffer : buffers_) {
    const std::optional<uint64_t> id = cuda::AllocationId(buffer.address);
    if (id == buffer.id) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        "validation: the buffer at 0x", absl::Hex(buffer.address), ", which ",
        snapshot_.nodes[buffer.node].name, " uses, was ",
        id.has_value() ? "freed and reallocated" : "freed",
        " after the graph was recorded. Evict() the key before freeing it, or "
        "pass it as a binding"));
  }
  return absl::OkStatus();
}

absl::Status Baseline::CheckBody(Rerecord record) const {
  GL_ASSIGN_OR_RETURN(const Recording recording, record(kFiller));
  // The graph serves better-aligned buffers too, for which the body may differ.
  if (AlignmentsOf(recording) != alignments_) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(const GraphSnapshot fresh, GraphSnapshot::Of(recording));
  if (!snapshot_.Difference(fresh, nullptr).has_value())
    return absl::OkStatus();

  GL_ASSIGN_OR_RETURN(const Recording second, RecordOnAnotherStack(record));
  GL_ASSIGN_OR_RETURN(const GraphSnapshot again, GraphSnapshot::Of(second));
  const std::optional<std::string> difference =
      snapshot_.Difference(fresh, &again);
  if (!difference.has_value()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "validation: a replay would be stale, because the body now records ",
      *difference,
      ". It reads something that changed and is not among its arguments; pass "
      "that to Run()"));
}

}  // namespace graphlease::internal
