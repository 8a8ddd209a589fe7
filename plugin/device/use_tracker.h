// Which queued work still uses which of the plugin's blocks of device memory.

#ifndef GRAPHLEASE_PLUGIN_DEVICE_USE_TRACKER_H_
#define GRAPHLEASE_PLUGIN_DEVICE_USE_TRACKER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "plugin/device/timeline.h"

namespace graphlease::plugin {

// The memory that a piece of work reads and writes.
struct Accesses {
  std::span<const std::span<const std::byte>> reads;
  std::span<const std::span<std::byte>> writes;
};

// An address outside every block is the caller's own memory, and is ignored.
// Thread-safe.
class UseTracker {
 public:
  using Shares = std::vector<std::shared_ptr<std::byte>>;

  void AddBlock(const std::shared_ptr<std::byte>& memory, size_t bytes);
  void RemoveBlock(const std::shared_ptr<std::byte>& memory);
  void RemoveAllBlocks();

  // Advances `timeline` past work that has just been queued, and notes that it
  // uses the blocks which hold these addresses.
  void NoteWork(const std::shared_ptr<Timeline>& timeline, Accesses accesses);

  // Waits for the work on other streams that must come before such accesses on
  // `timeline`. Readers do not wait for each other.
  absl::Status WaitForConflicts(const Timeline* timeline, Accesses accesses);

  // New owners of the blocks, for work whose end no timeline will show.
  Shares Share(Accesses accesses);

  // Whether work may still use the block, other than on `ignored`.
  bool IsBusy(const void* address, const Timeline* ignored = nullptr);

  absl::Status WaitUntilIdle(const void* address);

 private:
  struct Use {
    std::shared_ptr<Timeline> timeline;
    uint64_t position = 0;
    uint64_t write_position = 0;
  };
  using Uses = absl::InlinedVector<Use, 2>;
  struct Block {
    std::weak_ptr<std::byte> memory;
    size_t bytes = 0;
    Uses uses;  // The latest on each timeline.
  };

  static void DropFinished(Uses& uses);

  // These need `mutex_`.
  Block* FindBlock(const void* address);
  // The unfinished uses of the block that holds `address`, or null.
  Uses* FindUses(const void* address);
  bool OthersAreIdle(const Timeline* timeline);

  std::mutex mutex_;
  std::map<uintptr_t, Block> blocks_;
  // The latest use of any block on each timeline.
  Uses latest_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_DEVICE_USE_TRACKER_H_
