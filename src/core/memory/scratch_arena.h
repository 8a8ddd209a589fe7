#ifndef GRAPHLEASE_SRC_CORE_MEMORY_SCRATCH_ARENA_H_
#define GRAPHLEASE_SRC_CORE_MEMORY_SCRATCH_ARENA_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/arena.h"
#include "src/core/lease/lease.h"
#include "src/core/memory/scratch_memory.h"
#include "src/core/memory/scratch_source.h"
#include "src/core/runtime/holder.h"

namespace graphlease::internal {

// The state behind an Arena. Every call's scratch starts at the same address,
// which is safe because its users share one stream. Only sessions queue work on
// this memory, so it is idle once they have drained.
//
// Needs the stream's lock, except for Open(), Trim() and the const methods.
class ScratchArena final : public Holder, public ScratchSource {
 public:
  // Keeps Trim() off the memory of one cached graph. Must end before Close().
  class Claim {
   public:
    Claim(ScratchArena& arena, size_t bytes);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

   private:
    ScratchArena& arena_;
    std::multiset<size_t>::iterator position_;
  };

  // The caller is its first user.
  static absl::StatusOr<std::shared_ptr<ScratchArena>> Open(
      std::shared_ptr<Lease> lease, std::string name, size_t limit_bytes);
  // Null for an empty handle.
  static const std::shared_ptr<ScratchArena>& Of(const Arena& arena) {
    return arena.arena_;
  }

  ScratchArena(std::shared_ptr<Lease> lease, std::string name,
               size_t limit_bytes, std::unique_ptr<ScratchMemory> memory);

  // The arena closes when its last user, which must have drained, leaves.
  void AddUser() { ++users_; }
  void RemoveUser();

  absl::StatusOr<std::byte*> Provide(size_t offset, size_t bytes) override;
  absl::Status CheckLimit(size_t offset, size_t bytes) const;
  absl::Status Trim();
  void Close() override;

  const std::shared_ptr<Lease>& lease() const { return lease_; }
  ArenaStats stats() const;

 private:
  void NoteClaims();

  const std::shared_ptr<Lease> lease_;
  const size_t limit_bytes_;
  const size_t granule_bytes_;
  std::unique_ptr<ScratchMemory> memory_;
  std::multiset<size_t> claims_;
  int users_ = 1;

  std::atomic<size_t> mapped_bytes_ = 0;
  std::atomic<size_t> needed_bytes_ = 0;
  std::atomic<size_t> peak_bytes_ = 0;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_MEMORY_SCRATCH_ARENA_H_
