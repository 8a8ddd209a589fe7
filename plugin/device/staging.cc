#include "plugin/device/staging.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"

namespace graphlease::plugin {
namespace {

constexpr size_t kPageBytes = Staging::kPageBytes;

// `pages` hold at least `bytes`.
absl::Status CopyThrough(std::span<std::byte* const> pages, std::byte* to,
                         const std::byte* from, size_t bytes,
                         LeasedStream& stream) {
  absl::Status status;
  for (size_t at = 0; at < bytes && status.ok(); at += kPageBytes) {
    status = stream.QueueCopy(pages[at / kPageBytes], from + at,
                              std::min(kPageBytes, bytes - at));
  }
  // After a failure too, since the pages go to other threads next.
  stream.timeline()->Advance();
  status.Update(stream.timeline()->Wait());
  GL_RETURN_IF_ERROR(status);
  for (size_t at = 0; at < bytes; at += kPageBytes) {
    std::memcpy(to + at, pages[at / kPageBytes],
                std::min(kPageBytes, bytes - at));
  }
  return absl::OkStatus();
}

}  // namespace

Staging::~Staging() {
  const cuda::TeardownScope scope(context_);
  if (!scope.usable()) return;
  for (std::byte* page : spare_) {
    cuda::Insist([&] { return GL_CUDA(cudaFreeHost, page); }).IgnoreError();
  }
}

absl::StatusOr<bool> Staging::TryCopy(std::byte* to, const std::byte* from,
                                      size_t bytes, LeasedStream& stream) {
  const Pages pages =
      Borrow(std::min((bytes + kPageBytes - 1) / kPageBytes, kMaxPagesPerCopy));
  if (pages.empty()) return false;
  const size_t room = pages.size() * kPageBytes;
  absl::Status status;
  for (size_t at = 0; at < bytes && status.ok(); at += room) {
    status = CopyThrough(pages, to + at, from + at, std::min(room, bytes - at),
                         stream);
  }
  const std::lock_guard lock(mutex_);
  spare_.insert(spare_.end(), pages.begin(), pages.end());
  GL_RETURN_IF_ERROR(status);
  return true;
}

Staging::Pages Staging::Borrow(size_t count) {
  Pages pages;
  std::unique_lock lock(mutex_);
  while (pages.size() < count && !spare_.empty()) {
    pages.push_back(spare_.back());
    spare_.pop_back();
  }
  while (pages.size() < count && page_count_ < kMaxPages) {
    ++page_count_;
    lock.unlock();
    std::byte* const page = NewPage();
    lock.lock();
    if (page == nullptr) {
      --page_count_;
      break;
    }
    pages.push_back(page);
  }
  return pages;
}

std::byte* Staging::NewPage() const {
  const cuda::ContextScope scope(context_);
  const cuda::CaptureModeScope relaxed;
  void* page = nullptr;
  if (!scope.status().ok() ||
      !GL_CUDA(cudaHostAlloc, &page, kPageBytes, cudaHostAllocDefault).ok()) {
    return nullptr;
  }
  return static_cast<std::byte*>(page);
}

}  // namespace graphlease::plugin
