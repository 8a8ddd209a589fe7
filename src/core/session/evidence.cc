#include "src/core/session/evidence.h"

#include <algorithm>
#include <utility>

#include "src/base/status_macros.h"

namespace graphlease::internal {

absl::Status Evidence::Survey(const Recording& held, const Call& call,
                              const DeviceTraits& device) {
  if (footprint_.has_value()) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(const GraphSnapshot snapshot, GraphSnapshot::Of(held));
  footprint_.emplace(snapshot, call, device);
  return absl::OkStatus();
}

absl::Status Evidence::BeforeRecording(const Recording& held, const Call& call,
                                       const DeviceTraits& device) {
  GL_ASSIGN_OR_RETURN(snapshot_, GraphSnapshot::Of(held));
  if (!footprint_.has_value()) footprint_.emplace(*snapshot_, call, device);
  footprint_->BeforeRecording();
  return absl::OkStatus();
}

absl::StatusOr<Evidence::Comparison> Evidence::Compare(const Recording& held,
                                                       const Recording& fresh,
                                                       int needed,
                                                       bool is_same_callable) {
  const GraphSnapshot snapshot = *std::exchange(snapshot_, std::nullopt);
  if (!held.AssumesSameAlignments(fresh))
    return Comparison{Finding::kOtherAlignment};
  GL_ASSIGN_OR_RETURN(const GraphSnapshot other, GraphSnapshot::Of(fresh));
  if (std::optional<std::string> difference = snapshot.Difference(other))
    return Comparison{Finding::kDifferent, *std::move(difference)};
  const auto hides_something = [](const GraphSnapshot::Node& node) {
    return node.is_opaque || node.step != nullptr;
  };
  if (!is_same_callable && std::ranges::any_of(other.nodes, hides_something))
    return Comparison{Finding::kDifferent};
  if (!footprint_->SettleAfterRecording()) {
    ++host_writes_;
    is_trusted_ = false;
    return Comparison{Finding::kHostMemoryWritten};
  }
  host_writes_ = 0;
  confirmations_ = std::min(confirmations_ + 1, needed);
  is_trusted_ = confirmations_ == needed;
  return Comparison{Finding::kEqual};
}

}  // namespace graphlease::internal
