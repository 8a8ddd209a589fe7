#include "src/core/recorder/fault_trail.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"

namespace graphlease::internal {
namespace {

// Kernels of further names go unmarked.
constexpr size_t kWords = 4096;

constexpr char kClue[] = ". The fault is in kernel '";

int AllocateWords(void** words) {
  const cudaError_t error = cudaMallocHost(words, kWords * sizeof(uint32_t));
  cuda::ClearLastError(error);
  return error;
}

int FreeWords(void* words) {
  const cudaError_t error = cudaFreeHost(words);
  cuda::ClearLastError(error);
  return error;
}

// Pooled, because cudaFreeHost() waits for the whole device.
constexpr LibraryHandleKind kPinnedWords = {"pinned memory for validation",
                                            AllocateWords, FreeWords};

}  // namespace

absl::Status FaultTrail::Mark(std::string_view kernel, bool running,
                              cudaStream_t stream) {
  const std::lock_guard lock(mutex_);
  if (words_ == nullptr) {
    GL_ASSIGN_OR_RETURN(words_, PooledHandle::Borrow(context_, kPinnedWords));
    std::memset(words_->get(), 0, kWords * sizeof(uint32_t));
  }
  const size_t index = std::ranges::find(kernels_, kernel) - kernels_.begin();
  if (index == kWords) return absl::OkStatus();
  if (index == kernels_.size()) kernels_.emplace_back(kernel);
  const uint32_t* const word = static_cast<uint32_t*>(words_->get()) + index;
  return GL_DRIVER(cuMemsetD32Async, reinterpret_cast<CUdeviceptr>(word),
                   running ? 1 : 0, 1, stream);
}

absl::Status FaultTrail::Explain(absl::Status status) const {
  if (!absl::IsAborted(status) || absl::StrContains(status.message(), kClue)) {
    return status;
  }
  const std::lock_guard lock(mutex_);
  // A reset takes the pinned memory with it.
  if (words_ == nullptr || !context_.exists()) return status;
  const auto* const words = static_cast<const uint32_t*>(words_->get());
  std::string clue;
  for (size_t i = 0; i < kernels_.size(); ++i) {
    if (words[i] == 0) continue;
    absl::StrAppend(&clue, clue.empty() ? kClue : " or '", kernels_[i], "'");
  }
  return absl::AbortedError(absl::StrCat(status.message(), clue));
}

void FaultTrail::Close() {
  const std::lock_guard lock(mutex_);
  words_.reset();
}

}  // namespace graphlease::internal
