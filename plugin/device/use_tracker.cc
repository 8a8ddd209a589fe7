#include "plugin/device/use_tracker.h"

#include <algorithm>

#include "src/base/status_macros.h"

namespace graphlease::plugin {

void UseTracker::AddBlock(const std::shared_ptr<std::byte>& memory,
                          size_t bytes) {
  const std::lock_guard lock(mutex_);
  blocks_[reinterpret_cast<uintptr_t>(memory.get())] = {memory, bytes};
}

void UseTracker::RemoveBlock(const std::shared_ptr<std::byte>& memory) {
  const std::lock_guard lock(mutex_);
  const auto entry = blocks_.find(reinterpret_cast<uintptr_t>(memory.get()));
  if (entry == blocks_.end()) return;
  // After RemoveAllBlocks(), another block may have the address.
  const std::weak_ptr<std::byte>& known = entry->second.memory;
  if (!known.owner_before(memory) && !memory.owner_before(known)) {
    blocks_.erase(entry);
  }
}

void UseTracker::RemoveAllBlocks() {
  const std::lock_guard lock(mutex_);
  blocks_.clear();
}

void UseTracker::NoteWork(const std::shared_ptr<Timeline>& timeline,
                          Accesses accesses) {
  const std::lock_guard lock(mutex_);
  const uint64_t position = timeline->Advance();
  const auto note = [&](Uses* uses, bool writes) {
    if (uses == nullptr) return;
    Use* use = std::ranges::find(*uses, timeline, &Use::timeline);
    if (use == uses->end()) use = &uses->emplace_back(Use{timeline});
    use->position = position;
    if (writes) use->write_position = position;
  };
  note(&latest_, false);
  for (const auto read : accesses.reads) note(FindUses(read.data()), false);
  for (const auto write : accesses.writes) note(FindUses(write.data()), true);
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
  if (OthersAreIdle(timeline)) return absl::OkStatus();
  for (const auto read : accesses.reads) {
    collect(read.data(), &Use::write_position);
  }
  for (const auto write : accesses.writes)
    collect(write.data(), &Use::position);
  lock.unlock();
  for (const Use& use : conflicts) {
    GL_RETURN_IF_ERROR(use.timeline->WaitFor(use.position));
  }
  return absl::OkStatus();
}

UseTracker::Shares UseTracker::Share(Accesses accesses) {
  Shares shared;
  const std::lock_guard lock(mutex_);
  const auto share = [&](const void* address) {
    if (const Block* block = FindBlock(address)) {
      shared.push_back(block->memory.lock());
    }
  };
  for (const auto read : accesses.reads) share(read.data());
  for (const auto write : accesses.writes) share(write.data());
  return shared;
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

UseTracker::Block* UseTracker::FindBlock(const void* address) {
  const auto key = reinterpret_cast<uintptr_t>(address);
  auto entry = blocks_.upper_bound(key);
  if (entry == blocks_.begin()) return nullptr;
  --entry;
  return key - entry->first < entry->second.bytes ? &entry->second : nullptr;
}

UseTracker::Uses* UseTracker::FindUses(const void* address) {
  Block* block = FindBlock(address);
  if (block == nullptr) return nullptr;
  DropFinished(block->uses);
  return &block->uses;
}

bool UseTracker::OthersAreIdle(const Timeline* timeline) {
  // Nobody will wait for a timeline that no stream and no block refers to.
  const auto is_over = [](const Use& use) {
    return use.timeline.use_count() == 1 || use.timeline->Reached(use.position);
  };
  latest_.erase(std::remove_if(latest_.begin(), latest_.end(), is_over),
                latest_.end());
  return std::ranges::all_of(
      latest_, [&](const Use& use) { return use.timeline.get() == timeline; });
}

void UseTracker::DropFinished(Uses& uses) {
  uses.erase(std::remove_if(uses.begin(), uses.end(),
                            [](const Use& use) {
                              return use.timeline->Reached(use.position);
                            }),
             uses.end());
}

}  // namespace graphlease::plugin
