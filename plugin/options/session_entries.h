// Finds the provider's options among the entries of an ONNX Runtime session.

#ifndef GRAPHLEASE_PLUGIN_OPTIONS_SESSION_ENTRIES_H_
#define GRAPHLEASE_PLUGIN_OPTIONS_SESSION_ENTRIES_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "plugin/options/options.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

// Also refuses a session that asks for what the provider cannot do.
absl::StatusOr<Options> ReadOptions(const char* provider_name,
                                    const OrtSessionOptions* session_options);

// Adds 'device_id' to entries that lack it. The CUDA provider always lists it
// among a session's provider options, and libraries count on that.
absl::Status DeclareDevice(const char* provider_name, int ordinal,
                           const OrtSessionOptions* session_options);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_OPTIONS_SESSION_ENTRIES_H_
