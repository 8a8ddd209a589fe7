#include "plugin/device/stream_registry.h"

#include <algorithm>

#include "graphlease/stream_lease.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/runtime/process.h"

namespace graphlease::plugin {

absl::StatusOr<std::shared_ptr<LeasedStream>> StreamRegistry::Create() {
  GL_ASSIGN_OR_RETURN(std::shared_ptr<LeasedStream> stream,
                      LeasedStream::Create(device_));
  Add(stream);
  return stream;
}

absl::StatusOr<std::shared_ptr<LeasedStream>> StreamRegistry::Join(
    cudaStream_t stream) {
  // The legacy default stream is that of the current context.
  GL_RETURN_IF_ERROR(internal::StartProcess());
  GL_ASSIGN_OR_RETURN(const cuda::Context context,
                      cuda::Context::Start(device_));
  const cuda::ContextScope scope(context);
  GL_RETURN_IF_ERROR(scope.status());

  const std::lock_guard joining(join_mutex_);
  // Looking for a lease also closes those of a dead stream with this handle.
  if (LeaseToken::Find(stream).ok()) {
    std::shared_ptr<LeasedStream> shared = Find(stream);
    if (shared != nullptr && shared->CheckOpen().ok()) return shared;
  }
  GL_ASSIGN_OR_RETURN(std::shared_ptr<LeasedStream> joined,
                      IsEnding(stream) ? LeasedStream::Borrow(device_, stream)
                                       : LeasedStream::Join(device_, stream));
  Add(joined);
  return joined;
}

std::shared_ptr<LeasedStream> StreamRegistry::Find(const void* handle) {
  const std::lock_guard lock(mutex_);
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (entry->handle != handle) continue;
    if (auto stream = entry->stream.lock()) return stream;
  }
  return nullptr;
}

bool StreamRegistry::IsEnding(cudaStream_t stream) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.handle == stream && entry.stream.expired() &&
           entry.own_lease.valid();
  });
}

void StreamRegistry::Add(const std::shared_ptr<LeasedStream>& stream) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const Entry& entry) {
    return entry.stream.expired() && !entry.own_lease.valid();
  });
  entries_.push_back({stream->handle(), stream, stream->own_lease()});
}

}  // namespace graphlease::plugin
