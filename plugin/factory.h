// One registration of the plugin: its devices, and all that is made for them.

#ifndef GRAPHLEASE_PLUGIN_FACTORY_H_
#define GRAPHLEASE_PLUGIN_FACTORY_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "plugin/device/device.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

class Factory : public OrtEpFactory {
 public:
  // With `plan_only`, it offers one device that needs no GPU and runs nothing.
  Factory(bool plan_only, const OrtLogger* logger);

  // Whether it has ever leased a stream.
  bool used_a_gpu() const { return used_a_gpu_; }

 private:
  using Hardware = std::span<const OrtHardwareDevice* const>;

  static Factory& Of(OrtEpFactory* self) {
    return *static_cast<Factory*>(self);
  }
  void SetNameCallbacks();
  void SetMemoryCallbacks();

  absl::Status OfferDevices(Hardware known, std::span<OrtEpDevice*> offers,
                            size_t& count);
  absl::StatusOr<OrtEpDevice*> Offer(const Device& device, Hardware known);
  absl::StatusOr<const OrtHardwareDevice*> HardwareFor(const DeviceInfo& info,
                                                       Hardware known);
  absl::Status MakeProvider(std::span<const OrtKeyValuePairs* const> selected,
                            const OrtSessionOptions* session_options,
                            const OrtLogger* logger, OrtEp** provider);
  absl::StatusOr<std::shared_ptr<Device>> DeviceHolding(
      const OrtMemoryDevice* memory) const;

  const bool plan_only_;
  const OrtLogger* const logger_;
  std::atomic<bool> used_a_gpu_ = false;
  std::vector<std::shared_ptr<Device>> devices_;
  // For the devices that ONNX Runtime did not find itself.
  std::vector<OrtPtr<OrtHardwareDevice>> hardware_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_FACTORY_H_
