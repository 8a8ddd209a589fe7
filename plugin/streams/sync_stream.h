// A leased stream as ONNX Runtime sees it.

#ifndef GRAPHLEASE_PLUGIN_STREAMS_SYNC_STREAM_H_
#define GRAPHLEASE_PLUGIN_STREAMS_SYNC_STREAM_H_

#include <memory>

#include "plugin/device/leased_stream.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

// ONNX Runtime owns the result.
OrtSyncStreamImpl* NewSyncStream(std::shared_ptr<LeasedStream> stream);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_STREAMS_SYNC_STREAM_H_
