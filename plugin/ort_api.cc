#include "plugin/ort_api.h"

#include <algorithm>
#include <cstdint>
#include <cstdio>

#include "absl/strings/str_cat.h"

namespace graphlease::plugin {
namespace {

// Older releases free a session's allocator under the tensors that outlive it.
constexpr uint32_t kOldestApiVersion = 28;

const OrtApi* api = nullptr;
const OrtEpApi* ep_api = nullptr;

}  // namespace

OrtStatus* ConnectToOrt(const OrtApiBase& base) noexcept {
  const char* version = base.GetVersionString();
  uint32_t minor = 0;
  const OrtApi* offered = nullptr;
  if (std::sscanf(version, "1.%u", &minor) == 1 && minor >= kOldestApiVersion) {
    offered = base.GetApi(std::min<uint32_t>(minor, ORT_API_VERSION));
  }
  if (offered == nullptr) {
    char message[256];
    std::snprintf(
        message, sizeof(message),
        "graphlease needs ONNX Runtime 1.%u or a later 1.x, and was "
        "loaded by %s, which can crash with any plugin that has device memory: "
        "upgrade it, as with `pip install --upgrade onnxruntime`",
        kOldestApiVersion, version);
    return base.GetApi(1)->CreateStatus(ORT_FAIL, message);
  }
  // Sessions of an earlier registration may be reading these.
  if (api != offered) {
    api = offered;
    ep_api = offered->GetEpApi();
  }
  return nullptr;
}

const OrtApi& Api() { return *api; }
const OrtEpApi& EpApi() { return *ep_api; }

absl::Status FromOrt(OrtStatus* status) {
  if (status == nullptr) return absl::OkStatus();
  const OrtPtr<OrtStatus> owned(status, api->ReleaseStatus);
  return absl::UnknownError(api->GetErrorMessage(status));
}

OrtStatus* ToOrt(const absl::Status& status) noexcept {
  if (status.ok()) return nullptr;
  // Never ORT_EP_FAIL, after which Python would run again on the CPU.
  const OrtErrorCode code =
      absl::IsInvalidArgument(status) ? ORT_INVALID_ARGUMENT : ORT_FAIL;
  try {
    return api->CreateStatus(
        code, absl::StrCat("graphlease: ", status.message()).c_str());
  } catch (const std::exception& error) {
    return api->CreateStatus(code, error.what());
  }
}

void Log(const OrtLogger* logger, OrtLoggingLevel level, const char* message,
         std::source_location where) {
  if (logger == nullptr) return;
  FromOrt(api->Logger_LogMessage(logger, level, message, where.file_name(),
                                 static_cast<int>(where.line()), "graphlease"))
      .IgnoreError();
}

}  // namespace graphlease::plugin
