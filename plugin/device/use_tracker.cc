#include "plugin/device/use_tracker.h"

#include <algorithm>

#include "src/base/status_macros.h"

namespace graphlease::plugin {

void UseTracker::AddBlock(const std::byte* start, size_t bytes) {
  const std::lock_guard lock(mutex_);
  blocks_[reinterpret_cast<uintptr_t>(start)] = {.bytes = bytes};
}

void UseTracker::RemoveBlock(const std::byte* start) {
  const std::lock_guard lock(mutex_);
  blocks_.erase(reinterpret_cast<uintptr_t>(start));
}

void UseTracker::NoteWork(const std::shared_ptr<Timeline>& timeline,
                          std::span<const void* const> addresses) {
  const std::lock_guard lock(mutex_);
  const uint64_t position = timeline->Advance();
  for (const void* address : addresses) {
    Uses* uses = FindUses(address);
    if (uses == nullptr) continue;
    const auto use = std::ranges::find(*uses, timeline, &Use::timeline);
    if (use == uses->end()) {
      uses->push_back({timeline, position});
    } else {
      use->position = position;
    }
  }
}

bool UseTracker::IsBusy(const void* address, const Timeline* ignored) {
  const std::lock_guard lock(mutex_);
  const Uses* uses = FindUses(address);
  return uses != nullptr && std::ranges::any_of(*uses, [&](const Use& use) {
           return use.timeline.get() != ignored;
         });
}

absl::Status UseTracker::WaitUntilIdle(const void* address) {
  Uses pending;
  {
    const std::lock_guard lock(mutex_);
    if (const Uses* uses = FindUses(address)) pending = *uses;
  }
  for (const Use& use : pending) GL_RETURN_IF_ERROR(use.timeline->Wait());
  return absl::OkStatus();
}

UseTracker::Uses* UseTracker::FindUses(const void* address) {
  const auto key = reinterpret_cast<uintptr_t>(address);
  auto entry = blocks_.upper_bound(key);
  if (entry == blocks_.begin()) return nullptr;
  --entry;
  if (key - entry->first >= entry->second.bytes) return nullptr;
  Uses& uses = entry->second.uses;
  uses.erase(std::remove_if(uses.begin(), uses.end(),
                            [](const Use& use) {
                              return use.timeline->Reached(use.position);
                            }),
             uses.end());
  return &uses;
}

}  // namespace graphlease::plugin
