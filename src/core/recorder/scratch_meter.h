// Lets a body's owner count the scratch that the body takes. Not public.

#ifndef GRAPHLEASE_SRC_CORE_RECORDER_SCRATCH_METER_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_SCRATCH_METER_H_

#include <cstddef>

#include "absl/status/status.h"
#include "graphlease/internal/export.h"

namespace graphlease {
class Recorder;
}  // namespace graphlease

namespace graphlease::internal {

class ScratchMeter {
 public:
  // Called under the stream's lock before a call's scratch grows to `bytes`, of
  // which `workspace_bytes` are for libraries. An error refuses the request.
  virtual absl::Status Admit(size_t bytes, size_t workspace_bytes) = 0;
  // The device had no room for what was admitted last.
  virtual void NoteShortage() = 0;

 protected:
  ~ScratchMeter() = default;
};

// Until the body returns, staged copies and workspaces included.
GRAPHLEASE_EXPORT void MeterScratch(Recorder& recorder, ScratchMeter& meter);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_SCRATCH_METER_H_
