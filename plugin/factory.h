// One registration of the plugin: its devices, and all that is made for them.

#ifndef GRAPHLEASE_PLUGIN_FACTORY_H_
#define GRAPHLEASE_PLUGIN_FACTORY_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "plugin/device/device.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

// ONNX Runtime lets a registration end before its sessions and tensors, and
// goes on calling the factory for them. So all that it makes shares it.
class Factory : public OrtEpFactory,
                public std::enable_shared_from_this<Factory> {
 public:
  // Under the CUDA provider's name, the provider takes that name. Under one
  // that ends in ".plan_only", it offers one device that needs no GPU and runs
  // nothing.
  static Factory* Register(std::string_view name, const OrtLogger* logger);
  // Ends the factory, unless it is in use. It then ends with its last user, and
  // the library stays loaded.
  void Unregister();

 private:
  using Hardware = std::span<const OrtHardwareDevice* const>;

  Factory(std::string_view name, const OrtLogger* logger);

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
      const OrtMemoryDevice* memory);
  // A pointer to `object` that also keeps the factory alive.
  template <typename T>
  std::shared_ptr<T> Lend(std::shared_ptr<T> object);

  const bool plan_only_;
  const char* const provider_name_;
  std::shared_ptr<Factory> registration_;
  const OrtLogger* const logger_;
  std::atomic<bool> used_a_gpu_ = false;
  std::vector<std::shared_ptr<Device>> devices_;
  // For the devices that ONNX Runtime did not find itself.
  std::vector<OrtPtr<OrtHardwareDevice>> hardware_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_FACTORY_H_
