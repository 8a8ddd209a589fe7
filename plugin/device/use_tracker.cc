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
                          Accesses accesses) {
  const std::lock_guard lock(mutex_);
  const uint64_t position = timeline->Advance();
  const auto note = [&](const void* address, bool writes) {
    Uses* uses = FindUses(address);
    if (uses == nullptr) return;
    Use* use = std::ranges::find(*uses, timeline, &Use::timeline);
    if (use == uses->end()) use = &uses->emplace_back(Use{timeline});
    use->position = position;
    if (writes) use->write_position = position;
  };
  for (const void* address : accesses.reads) note(address, false);
  for (const void* address : accesses.writes) note(address, true);
}

absl::Status UseTracker::WaitForConflicts(const Timeline* timeline,
                                          Accesses accesses) {
  Uses conflicts;
  const auto collect = [&](const void* address, uint64_t Use::* position) {
    const Uses* uses = FindUses(address);
    if (uses == nullptr) return;
    for (const Use& use : *uses) {
      if (use.timeline.get() != timeline &&
          !use.timeline->Reached(use.*position)) {
        conflicts.push_back({use.timeline, use.*position});
      }
    }
  };
  std::unique_lock lock(mutex_);
  for (const void* read : accesses.reads) collect(read, &Use::write_position);
  for (const void* written : accesses.writes) collect(written, &Use::position);
  lock.unlock();
  for (const Use& use : conflicts) {
    GL_RETURN_IF_ERROR(use.timeline->WaitFor(use.position));
  }
  return absl::OkStatus();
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
