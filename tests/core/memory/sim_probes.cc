#include "tests/core/memory/probes.h"
#include "tests/core/sim/simulator.h"

namespace graphlease::test {

// Each of the simulator's objects counts as a byte.
int64_t DriverBytes() {
  const sim::Resources live = sim::LiveResources();
  return static_cast<int64_t>(live.device_bytes + live.pinned_bytes +
                              live.graphs + live.executables + live.events +
                              live.streams + live.open_captures);
}

int64_t DriverBytesNoise() { return 0; }

}  // namespace graphlease::test
