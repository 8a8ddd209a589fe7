// ONNX Runtime's C API, and the crossing between its errors and ours.

#ifndef GRAPHLEASE_PLUGIN_ORT_API_H_
#define GRAPHLEASE_PLUGIN_ORT_API_H_

#include <exception>
#include <memory>
#include <source_location>
#include <string>

#include "absl/status/status.h"
#include "onnxruntime_c_api.h"

namespace graphlease::plugin {

inline constexpr char kProviderName[] = "GraphLeaseExecutionProvider";
// Libraries keep tensors on the GPU only for this one, so we take it on
// request.
inline constexpr char kCudaProviderName[] = "CUDAExecutionProvider";

// Agrees on an API version with the host; comes before all else here.
OrtStatus* ConnectToOrt(const OrtApiBase& base) noexcept;

const OrtApi& Api();
const OrtEpApi& EpApi();

template <typename T>
using OrtPtr = std::unique_ptr<T, void (*)(T*)>;

// Releases `status`.
absl::Status FromOrt(OrtStatus* status);
OrtStatus* ToOrt(const absl::Status& status) noexcept;

// Runs a callback's work, which returns absl::Status, and lets no exception
// reach ONNX Runtime.
template <typename Work>
OrtStatus* Guard(const Work& work) noexcept {
  try {
    return ToOrt(work());
  } catch (const std::exception& error) {
    return Api().CreateStatus(ORT_RUNTIME_EXCEPTION, error.what());
  }
}

void Log(const OrtLogger* logger, OrtLoggingLevel level, const char* message,
         std::source_location where = std::source_location::current());
inline void Log(const OrtLogger* logger, OrtLoggingLevel level,
                const std::string& message,
                std::source_location where = std::source_location::current()) {
  Log(logger, level, message.c_str(), where);
}

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_ORT_API_H_
