#include "src/cuda/driver.h"

#include <cuda_runtime_api.h>

#include <mutex>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"

namespace graphlease::cuda {
namespace {

// The version whose signatures cuda.h declares under the plain names: later
// ones add a parameter to cuCtxGetDevice.
constexpr unsigned kSignatureVersion = 12040;

constinit std::mutex load_mutex;
constinit bool loaded = false;
constinit Driver table = {};

template <typename Function>
absl::Status LookUp(const char* name, Function& function) {
  void* address = nullptr;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaGetDriverEntryPointByVersion, name, &address,
                             kSignatureVersion, cudaEnableLegacyStream,
                             nullptr));
  if (address == nullptr) {
    return absl::UnavailableError(absl::StrCat(
        "the NVIDIA driver lacks ", name, "; install a driver for CUDA 13"));
  }
  function = reinterpret_cast<Function>(address);
  return absl::OkStatus();
}

}  // namespace

absl::Status LoadDriver() {
  const std::lock_guard lock(load_mutex);
  if (loaded) return absl::OkStatus();
  GL_RETURN_IF_ERROR(GL_CUDA(cudaGetDeviceCount, &table.device_count));
#define GRAPHLEASE_LOOK_UP(function) \
  GL_RETURN_IF_ERROR(LookUp(#function, table.function##_fn));
  GRAPHLEASE_DRIVER_FUNCTIONS(GRAPHLEASE_LOOK_UP)
#undef GRAPHLEASE_LOOK_UP
  loaded = true;
  return absl::OkStatus();
}

const Driver& driver() { return table; }

}  // namespace graphlease::cuda
