#ifndef GRAPHLEASE_SRC_CORE_LEASE_END_OF_HANDLE_H_
#define GRAPHLEASE_SRC_CORE_LEASE_END_OF_HANDLE_H_

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/process_phase.h"
#include "src/core/lease/stream_record.h"
#include "src/core/runtime/holder.h"

namespace graphlease::internal {

// What the destructor of a public handle does: calls `end` on its state when
// and if that is safe, and leaves the handle empty.
template <typename State>
void EndHandle(std::shared_ptr<State>& handle, absl::Status (*end)(State&)) {
  const std::shared_ptr<State> state = std::move(handle);
  if (state == nullptr || !cuda::ProcessIsRunning()) return;
  // Nobody is left to try again, so each step insists.
  const auto end_now = [state, end] {
    const absl::Status status =
        cuda::Insist([&] { return NoThrow([&] { return end(*state); }); });
    if (!IsDrained(status)) {
      Warn(absl::StrCat("could not close ", state->name(),
                        ", so left it open: ", status.ToString()));
    }
  };
  cuda::Insist([&] {
    return NoThrow([&] {
      if (StreamLock::HeldByThisThread()) {
        StreamLock::WhenAvailable(end_now);
      } else {
        end_now();
      }
      return absl::OkStatus();
    });
  }).IgnoreError();
}

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_LEASE_END_OF_HANDLE_H_
