#ifndef GRAPHLEASE_SRC_CORE_SESSION_EVIDENCE_H_
#define GRAPHLEASE_SRC_CORE_SESSION_EVIDENCE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "graphlease/internal/call.h"
#include "src/core/graph/recording.h"
#include "src/core/session/footprint.h"
#include "src/core/session/graph_snapshot.h"

namespace graphlease::internal {

// What is known of whether a graph means what its body means. A graph is
// trusted once another recording of the body has equalled it. Needs the
// stream's lock, with its context current.
class Evidence {
 public:
  enum class Finding : uint8_t {
    kEqual,
    // Equal, but host memory that the graph reads changed during the call.
    kHostMemoryWritten,
    // IsAligned() answered otherwise, so the two are not meant to be equal.
    kOtherAlignment,
    kDifferent,
  };
  struct Comparison {
    Finding finding;
    std::string difference = {};
  };

  // Notes the memory that the graph uses, unless that is done.
  absl::Status Survey(const Recording& held, const Call& call,
                      const DeviceTraits& device);
  // Null before Survey().
  Footprint* footprint() { return footprint_ ? &*footprint_ : nullptr; }

  // These go around another recording of the body. The graph is trusted after
  // `needed` findings of kEqual in a row.
  absl::Status BeforeRecording(const Recording& held, const Call& call,
                               const DeviceTraits& device);
  absl::StatusOr<Comparison> Compare(const Recording& held,
                                     const Recording& fresh, int needed,
                                     bool is_same_callable = true);

  // If not, only another recording can tell what the body does now.
  bool AllowsReplay() {
    if (is_trusted_ && footprint_->HostMemoryChanged()) is_trusted_ = false;
    return is_trusted_;
  }

  void Distrust() {
    is_trusted_ = false;
    confirmations_ = 0;
  }

  // Findings of kHostMemoryWritten in a row.
  int host_writes() const { return host_writes_; }

 private:
  std::optional<Footprint> footprint_;
  // Kept only from BeforeRecording() to Compare().
  std::optional<GraphSnapshot> snapshot_;
  bool is_trusted_ = false;
  int confirmations_ = 0;
  int host_writes_ = 0;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_EVIDENCE_H_
