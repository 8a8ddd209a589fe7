#include "src/core/graph/surroundings.h"

#include <algorithm>

#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/errors.h"

namespace graphlease::internal {

absl::Status OrderAfter(cudaStream_t stream, cudaStream_t waiter,
                        cudaEvent_t link) {
  return cuda::Insist([&] {
    GL_RETURN_IF_ERROR(GL_CUDA(cudaEventRecord, link, stream));
    return GL_CUDA(cudaStreamWaitEvent, waiter, link, 0);
  });
}

void Surroundings::NoteRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto fork = std::ranges::find(forks_, stream, &Fork::handle);
  if (fork != forks_.end()) fork->was_recorded = true;
  const auto known = std::ranges::find(events_, event, &Event::handle);
  if (known == events_.end()) {
    events_.push_back({event});
  } else {
    known->awaited = false;
  }
}

bool Surroundings::NoteWait(cudaEvent_t event) {
  const auto known = std::ranges::find(events_, event, &Event::handle);
  if (known != events_.end()) known->awaited = true;
  return known != events_.end();
}

void Surroundings::NoteFork(cudaStream_t stream) {
  if (std::ranges::find(forks_, stream, &Fork::handle) == forks_.end())
    forks_.push_back({stream});
}

void Surroundings::NoteNodeOf(cudaEvent_t event) {
  fates_.push_back(FateOf(event));
}

void Surroundings::Forget(const void* handle) {
  const auto matches = [&](const auto& each) { return each.handle == handle; };
  std::erase_if(events_, matches);
  std::erase_if(forks_, matches);
}

bool Surroundings::LeavesAnEvent() const {
  return !std::ranges::all_of(events_, &Event::awaited);
}

std::vector<const void*> Surroundings::handles() const {
  std::vector<const void*> all;
  all.reserve(events_.size() + forks_.size());
  for (const Event& event : events_) all.push_back(event.handle);
  for (const Fork& fork : forks_) all.push_back(fork.handle);
  return all;
}

absl::Status Surroundings::Prepare(const cuda::Context& context) {
  if (forks_.empty() || link_.get() != nullptr) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(link_, cuda::CreateEvent(context));
  return absl::OkStatus();
}

absl::Status Surroundings::JoinCapture(cudaStream_t stream) {
  for (Fork& fork : forks_) {
    if (!cuda::IsCapturing(fork.handle)) continue;
    fork.was_recorded = true;
    GL_RETURN_IF_ERROR(OrderAfter(fork.handle, stream, link_.get()));
  }
  return absl::OkStatus();
}

absl::Status Surroundings::Enter(cudaStream_t stream) const {
  for (const Fork& fork : forks_) {
    if (!fork.was_recorded) continue;
    GL_RETURN_IF_ERROR(OrderAfter(fork.handle, stream, link_.get()));
  }
  return absl::OkStatus();
}

absl::Status Surroundings::Leave(cudaStream_t stream) const {
  for (const Event& event : events_)
    GL_RETURN_IF_ERROR(GL_CUDA(cudaEventRecord, event.handle, stream));
  for (const Fork& fork : forks_)
    GL_RETURN_IF_ERROR(OrderAfter(stream, fork.handle, link_.get()));
  return absl::OkStatus();
}

void Surroundings::FollowHandles() {
  for (Event& event : events_) event.fate = FateOf(event.handle);
  for (const Fork& fork : forks_) fates_.push_back(FateOf(fork.handle));
}

bool Surroundings::is_outdated() const {
  for (const Event& event : events_) {
    if (event.fate->destroyed || event.fate->timed) return true;
  }
  for (const auto& fate : fates_) {
    if (fate->destroyed) return true;
  }
  return false;
}

}  // namespace graphlease::internal
