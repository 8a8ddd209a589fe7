// Keeps freed device memory for reuse, so that a steady run allocates none.

#ifndef GRAPHLEASE_PLUGIN_DEVICE_BLOCK_CACHE_H_
#define GRAPHLEASE_PLUGIN_DEVICE_BLOCK_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/status/statusor.h"
#include "plugin/device/timeline.h"
#include "plugin/device/use_tracker.h"

namespace graphlease::plugin {

// A block may be freed while queued work still uses it. It is then handed out
// again only for later work on the same stream, or once that work is over. One
// that UseTracker::Share() gave away is not handed out while that owner lives.
// Thread-safe.
class BlockCache {
 public:
  using Source =
      std::function<absl::StatusOr<std::shared_ptr<std::byte>>(size_t bytes)>;

  // With this many freed blocks of one size still busy, Allocate() waits for
  // one of them instead of taking more memory.
  static constexpr int kMaxBusyBlocks = 16;

  // `uses` must outlive the cache.
  BlockCache(Source source, UseTracker* uses)
      : source_(std::move(source)), uses_(uses) {}
  ~BlockCache();

  // `stream` is the one that will use the block first, or null if unknown.
  absl::StatusOr<void*> Allocate(size_t bytes, const Timeline* stream);
  void Free(void* address) noexcept;

  // Gives back all freed blocks, after waiting for the work on them.
  void Trim();
  // For when the memory of all blocks is gone. Those in use are still freed.
  void Abandon();

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;

    bool is_shared() const { return memory.use_count() > 1; }
  };
  // Ordered by address, so that each run gets the blocks of the one before and
  // its graph needs no patching. Free() only moves a node, so it cannot fail.
  using Blocks = std::map<void*, Block>;

  absl::StatusOr<void*> Reuse(size_t bytes, const Timeline* stream);
  absl::StatusOr<void*> Grow(size_t bytes);
  Blocks TakeOutgrown(size_t bytes);
  void GiveBack(Blocks& blocks);

  const Source source_;
  UseTracker* const uses_;
  std::mutex mutex_;
  Blocks used_;
  // New blocks may have these addresses again.
  std::multimap<void*, Block> abandoned_;
  std::map<size_t, Blocks> freed_;  // By size.
  size_t used_bytes_ = 0;
  size_t peak_used_bytes_ = 0;
  size_t freed_bytes_ = 0;
  size_t largest_outgrown_ = 0;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_DEVICE_BLOCK_CACHE_H_
