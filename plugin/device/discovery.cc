#include "plugin/device/discovery.h"

#include <cuda_runtime_api.h>

#include <cstdio>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"
#include "src/core/runtime/process.h"

namespace graphlease::plugin {
namespace {

constexpr int kOldestMajorCapability = 8;

absl::StatusOr<DeviceInfo> Describe(int ordinal) {
  cudaDeviceProp properties = {};
  GL_RETURN_IF_ERROR(GL_CUDA(cudaGetDeviceProperties, &properties, ordinal));
  if (properties.major < kOldestMajorCapability) {
    return absl::UnavailableError(absl::StrCat(
        properties.name, " has compute capability ", properties.major, ".",
        properties.minor, ", and ", kOldestMajorCapability, ".0 is needed"));
  }
  char pci_bus_id[32];
  std::snprintf(pci_bus_id, sizeof(pci_bus_id), "%04x:%02x:%02x.0",
                properties.pciDomainID, properties.pciBusID,
                properties.pciDeviceID);
  return DeviceInfo{ordinal, properties.name, pci_bus_id};
}

}  // namespace

std::vector<DeviceInfo> DiscoverGpus(const OrtLogger* logger) {
  int count = 0;
  absl::Status counted = GL_CUDA(cudaGetDeviceCount, &count);
  // Counting has started CUDA, so a child forked from now on must be refused.
  if (counted.ok()) counted = internal::StartProcess();
  if (!counted.ok()) {
    Log(logger, ORT_LOGGING_LEVEL_WARNING,
        absl::StrCat(kProviderName, " has no device: ", counted.message()));
    return {};
  }
  std::vector<DeviceInfo> gpus;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    absl::StatusOr<DeviceInfo> gpu = Describe(ordinal);
    if (gpu.ok()) {
      gpus.push_back(*std::move(gpu));
    } else {
      Log(logger, ORT_LOGGING_LEVEL_WARNING,
          absl::StrCat(kProviderName, " leaves out device ", ordinal, ": ",
                       gpu.status().message()));
    }
  }
  return gpus;
}

}  // namespace graphlease::plugin
