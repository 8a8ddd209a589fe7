#include "src/core/recorder/scratch_meter.h"

#include "src/core/recorder/recorder_state.h"

namespace graphlease::internal {

void MeterScratch(Recorder& recorder, ScratchMeter& meter) {
  RecorderState::Of(recorder).run().scratch().set_meter(&meter);
}

}  // namespace graphlease::internal
