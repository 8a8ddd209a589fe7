// Finds the GPUs through CUDA, whose order and visibility ONNX Runtime's own
// scan of the machine does not follow.

#ifndef GRAPHLEASE_PLUGIN_DEVICE_DISCOVERY_H_
#define GRAPHLEASE_PLUGIN_DEVICE_DISCOVERY_H_

#include <vector>

#include "plugin/device/device.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

// The GPUs that the kernels run on. Logs why there is none, or one is left out.
std::vector<DeviceInfo> DiscoverGpus(const OrtLogger* logger);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_DEVICE_DISCOVERY_H_
