#include "src/core/cuda/driver.h"

#include <cuda_runtime_api.h>

#include <atomic>
#include <mutex>
#include <string_view>

#include "src/base/status_macros.h"
#include "src/core/cuda/entry_point.h"

namespace graphlease::cuda {
namespace {

constinit std::mutex load_mutex;
constinit std::atomic<bool> loaded = false;
constinit Driver table = {};

unsigned VersionOf(std::string_view function) {
  return function == "cuGreenCtxStreamCreate" ? 12050 : kSignatureVersion;
}

}  // namespace

absl::Status LoadDriver() {
  const std::lock_guard lock(load_mutex);
  if (loaded) return absl::OkStatus();
  GL_RETURN_IF_ERROR(GL_CUDA(cudaGetDeviceCount, &table.device_count));
#define GRAPHLEASE_LOOK_UP(function) \
  GL_ASSIGN_OR_RETURN(               \
      table.function##_fn,           \
      FindInDriver<decltype(function)>(#function, VersionOf(#function)));
  GRAPHLEASE_DRIVER_FUNCTIONS(GRAPHLEASE_LOOK_UP)
#undef GRAPHLEASE_LOOK_UP
  loaded = true;
  return absl::OkStatus();
}

bool DriverIsLoaded() { return loaded; }

const Driver& driver() { return table; }

}  // namespace graphlease::cuda
