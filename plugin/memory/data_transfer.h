// Copies of tensors to, from and between the plugin's devices.

#ifndef GRAPHLEASE_PLUGIN_MEMORY_DATA_TRANSFER_H_
#define GRAPHLEASE_PLUGIN_MEMORY_DATA_TRANSFER_H_

#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "plugin/device/device.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

// Queues the copy on the stream with this handle. With none, the copy is over
// when the call returns.
absl::Status CopyTensor(Device& device, const OrtValue* from, OrtValue* to,
                        void* stream_handle);

// ONNX Runtime owns the result.
OrtDataTransferImpl* NewDataTransfer(
    std::vector<std::shared_ptr<Device>> devices);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_MEMORY_DATA_TRANSFER_H_
