// The one interface through which a lower layer knows an upper one.

#ifndef GRAPHLEASE_SRC_CORE_RUNTIME_HOLDER_H_
#define GRAPHLEASE_SRC_CORE_RUNTIME_HOLDER_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "src/base/deadline.h"

namespace graphlease::internal {

// Holders close in this order, since each may use those after it.
enum class Rank : uint8_t { kLease, kGraphs, kLibraryHandles, kArena };

// Something that holds CUDA resources.
class Holder {
 public:
  Holder(Rank rank, std::string name) : rank_(rank), name_(std::move(name)) {}
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;
  virtual ~Holder() = default;

  Rank rank() const { return rank_; }
  // What it is and where it was made.
  const std::string& name() const { return name_; }

  // Waits for the GPU work that it has queued. Thread-safe.
  virtual absl::Status Drain(Deadline /*deadline*/) { return absl::OkStatus(); }

  // Frees its resources, after it has drained. Idempotent. A lease's holders
  // are closed with the stream locked.
  virtual void Close() {}

 private:
  const Rank rank_;
  const std::string name_;
};

using Holders = std::vector<std::shared_ptr<Holder>>;

inline void CloseByRank(const Holders& holders) {
  for (const Rank rank : {Rank::kGraphs, Rank::kLibraryHandles, Rank::kArena}) {
    for (const auto& holder : holders) {
      if (holder->rank() == rank) holder->Close();
    }
  }
}

inline void Remove(Holders& holders, const Holder& holder) {
  std::erase_if(holders, [&](const auto& h) { return h.get() == &holder; });
}

// Whether a drain that ended with `status` leaves nothing running. A dead
// context runs nothing.
inline bool IsDrained(const absl::Status& status) {
  return status.ok() || absl::IsAborted(status);
}

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RUNTIME_HOLDER_H_
