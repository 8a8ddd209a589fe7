#ifndef GRAPHLEASE_SRC_CORE_SESSION_FOOTPRINT_H_
#define GRAPHLEASE_SRC_CORE_SESSION_FOOTPRINT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/internal/call.h"
#include "src/core/session/graph_snapshot.h"
#include "src/core/session/host_range.h"

namespace graphlease::internal {

// The memory that a graph uses, as far as its nodes and its call's arguments
// show. Needs the stream's lock, with its context current.
class Footprint {
 public:
  Footprint(const GraphSnapshot& snapshot, const Call& call,
            const DeviceTraits& device);

  // Whether memory that is not behind an argument has been freed. Asks CUDA
  // only if something may have been freed since the last time.
  bool HasMovedOn();
  // Asks about all of it, for validation. `is_passed_anew` says that the
  // arguments' addresses come from this call, so any allocation there will do.
  absl::Status CheckBuffers(bool is_passed_anew) const;

  // Whether host memory that the graph reads has changed where the body may be
  // the one to write it, or to act on it. Call HasMovedOn() first.
  bool HostMemoryChanged();
  bool reads_host_memory() const { return !host_ranges_.empty(); }
  // These go around a recording of the body that proved equal to the graph.
  // The second tells whether host memory is as the body's last call left it.
  void BeforeRecording();
  bool SettleAfterRecording();
  // Of every byte, for validation.
  HostRange::Digest HostDigest() const;
  // True the first time, so that validation warns once for each graph.
  bool TakeWarning() { return !std::exchange(has_warned_, true); }

 private:
  struct Buffer {
    uint64_t address;
    uint64_t id;
    bool is_argument;
    // Of a node that uses it.
    GraphSnapshot::Name user;
  };

  // A copy has an extent. A pointer has none.
  void WatchHostMemory(uint64_t address, std::optional<size_t> extent,
                       bool reads_managed);

  // One for each allocation.
  std::vector<Buffer> buffers_;
  std::vector<HostRange> host_ranges_;
  uint64_t buffers_epoch_;
  uint64_t managed_epoch_;
  bool has_warned_ = false;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_FOOTPRINT_H_
