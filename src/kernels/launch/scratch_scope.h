// Keeps a plan's scratch from growing with the number of its steps.

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_SCRATCH_SCOPE_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_SCRATCH_SCOPE_H_

#include <utility>

#include "graphlease/recorder.h"
#include "src/kernels/launch/candidate.h"

namespace graphlease::kernels {

// Later steps get the scratch that the launcher took. It may stage nothing.
inline Offer InScratchScope(Offer offer) {
  offer.launch = [launch = std::move(offer.launch)](Frame& frame) {
    return frame.recorder().ScratchScope(
        [&](Recorder& /*recorder*/) { return launch(frame); });
  };
  return offer;
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_SCRATCH_SCOPE_H_
