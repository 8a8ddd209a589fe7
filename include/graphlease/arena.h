// The device memory behind Recorder::Scratch().

#ifndef GRAPHLEASE_ARENA_H_
#define GRAPHLEASE_ARENA_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include <cstddef>
#include <limits>
#include <memory>
#include <source_location>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/internal/export.h"
#include "graphlease/stream_lease.h"

namespace graphlease {
namespace internal {
class ScratchArena;
}  // namespace internal

struct ArenaOptions {
  // Shown in messages.
  std::string name = {};
  // The most scratch that one call of a body may ask for.
  size_t limit_bytes = std::numeric_limits<size_t>::max();
};

struct ArenaStats {
  // Device memory held now.
  size_t mapped_bytes = 0;
  // The largest need of any cached graph, which Trim() keeps.
  size_t needed_bytes = 0;
  // The most that any call has asked for.
  size_t peak_bytes = 0;
  // The unit in which memory is mapped.
  size_t granule_bytes = 0;
};

// One reserved address range, mapped as it grows, so nothing moves under a live
// graph. A session makes its own; make one yourself for sessions on one lease
// to share, or to trim it.
//
// The memory lives until the handle and all its sessions have ended, in any
// order, or until the lease is released. Move-only. All calls but moving and
// destroying the handle are thread-safe.
class GRAPHLEASE_EXPORT Arena {
 public:
  GRAPHLEASE_SAME_ABSEIL static absl::StatusOr<Arena> Create(
      const LeaseToken& token, ArenaOptions options = {},
      std::source_location where = std::source_location::current());

  Arena() = default;
  Arena(Arena&& other) noexcept = default;
  Arena& operator=(Arena&& other) noexcept;
  ~Arena();

  // Waits for the lease's work, then gives back memory that no cached graph
  // needs. It keeps at most an eighth more than that, and a granule.
  absl::Status Trim();

  ArenaStats stats() const;

 private:
  friend class internal::ScratchArena;

  std::shared_ptr<internal::ScratchArena> arena_;
};

}  // namespace graphlease

#endif  // GRAPHLEASE_ARENA_H_
