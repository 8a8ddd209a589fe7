// What a subgraph is planned for.

#ifndef GRAPHLEASE_PLUGIN_HARDWARE_H_
#define GRAPHLEASE_PLUGIN_HARDWARE_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "plugin/device/device.h"
#include "plugin/options/options.h"
#include "src/executor/plan_kernels.h"

namespace graphlease::plugin {

struct Hardware {
  executor::KernelSetup kernels;
  // Folding constants may bring a model's weights up to this. It is half of the
  // memory that the model may use, which leaves the other half to its runs.
  size_t max_constant_bytes = 0;
};

// The plan-only device is an H100 unless the options name another card.
absl::StatusOr<Hardware> HardwareOf(Device& device, const Options& options);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_HARDWARE_H_
