#include "plugin/factory.h"

#include <dlfcn.h>

#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graphlease/runtime.h"
#include "plugin/device/discovery.h"
#include "plugin/memory/allocator.h"
#include "plugin/memory/data_transfer.h"
#include "plugin/provider.h"
#include "plugin/streams/sync_stream.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

constexpr std::string_view kPlanOnlySuffix = ".plan_only";

// For good, since no library can unload itself when its last user ends.
void KeepLibraryLoaded() {
  Dl_info library;
  if (dladdr(reinterpret_cast<const void*>(&KeepLibraryLoaded), &library) != 0)
    dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

OrtPtr<OrtKeyValuePairs> MakePairs(
    std::initializer_list<std::pair<const char*, std::string>> entries) {
  OrtKeyValuePairs* pairs = nullptr;
  Api().CreateKeyValuePairs(&pairs);
  for (const auto& [key, value] : entries) {
    Api().AddKeyValuePair(pairs, key, value.c_str());
  }
  return {pairs, Api().ReleaseKeyValuePairs};
}

bool HasEntry(const OrtKeyValuePairs* pairs, const char* key,
              const std::string& value) {
  const char* found =
      pairs == nullptr ? nullptr : Api().GetKeyValue(pairs, key);
  return found != nullptr && absl::EqualsIgnoreCase(found, value);
}

}  // namespace

Factory* Factory::Register(std::string_view name, const OrtLogger* logger) {
  const auto end = [](Factory* ended) {
    const bool used_a_gpu = ended->used_a_gpu_;
    delete ended;
    // Refused while the application holds a lease, which is as it should be.
    if (used_a_gpu) Shutdown().IgnoreError();
  };
  const std::shared_ptr<Factory> factory(new Factory(name, logger), end);
  factory->registration_ = factory;
  return factory.get();
}

void Factory::Unregister() {
  const std::shared_ptr<Factory> self = std::move(registration_);
  if (self.use_count() > 1) KeepLibraryLoaded();
}

template <typename T>
std::shared_ptr<T> Factory::Lend(std::shared_ptr<T> object) {
  T* const pointer = object.get();
  // Members end in reverse order, so the factory comes last.
  return {
      std::make_shared<std::pair<std::shared_ptr<Factory>, std::shared_ptr<T>>>(
          shared_from_this(), std::move(object)),
      pointer};
}

Factory::Factory(std::string_view name, const OrtLogger* logger)
    : OrtEpFactory{},
      plan_only_(name.ends_with(kPlanOnlySuffix)),
      provider_name_(name.substr(0, name.rfind(kPlanOnlySuffix)) ==
                             kCudaProviderName
                         ? kCudaProviderName
                         : kProviderName),
      logger_(logger) {
  ort_version_supported = ORT_API_VERSION;
  SetNameCallbacks();
  SetMemoryCallbacks();
  GetSupportedDevices = [](OrtEpFactory* self,
                           const OrtHardwareDevice* const* known,
                           size_t known_count, OrtEpDevice** offers,
                           size_t max_offers, size_t* count) noexcept {
    return Guard([&] {
      return Of(self).OfferDevices({known, known_count}, {offers, max_offers},
                                   *count);
    });
  };
  CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*,
                const OrtKeyValuePairs* const* metadata, size_t count,
                const OrtSessionOptions* session_options,
                const OrtLogger* session_logger, OrtEp** provider) noexcept {
    return Guard([&] {
      return Of(self).MakeProvider({metadata, count}, session_options,
                                   session_logger, provider);
    });
  };
  ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  IsStreamAware = [](const OrtEpFactory* self) noexcept {
    return !static_cast<const Factory*>(self)->plan_only_;
  };
  CreateSyncStreamForDevice = [](OrtEpFactory* self,
                                 const OrtMemoryDevice* memory,
                                 const OrtKeyValuePairs*,
                                 OrtSyncStreamImpl** result) noexcept {
    return Guard([&]() -> absl::Status {
      GL_ASSIGN_OR_RETURN(const auto device, Of(self).DeviceHolding(memory));
      Of(self).used_a_gpu_ = true;
      GL_ASSIGN_OR_RETURN(auto stream, device->streams().Create());
      *result = NewSyncStream(Of(self).Lend(std::move(stream)));
      return absl::OkStatus();
    });
  };
}

void Factory::SetNameCallbacks() {
  GetName = [](const OrtEpFactory* self) noexcept {
    return static_cast<const Factory*>(self)->provider_name_;
  };
  GetVendor = [](const OrtEpFactory*) noexcept { return "graphlease"; };
  // That of a hardware maker would rank this provider as the maker's own.
  GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  GetVersion = [](const OrtEpFactory*) noexcept { return GRAPHLEASE_VERSION; };
}

void Factory::SetMemoryCallbacks() {
  CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* memory_info,
                       const OrtKeyValuePairs*,
                       OrtAllocator** allocator) noexcept {
    return Guard([&]() -> absl::Status {
      GL_ASSIGN_OR_RETURN(const auto device,
                          Of(self).DeviceHolding(
                              EpApi().MemoryInfo_GetMemoryDevice(memory_info)));
      *allocator = new Allocator(device, device->budget(), Of(self).logger_);
      return absl::OkStatus();
    });
  };
  ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
    delete static_cast<Allocator*>(allocator);
  };
  CreateDataTransfer = [](OrtEpFactory* self,
                          OrtDataTransferImpl** transfer) noexcept {
    return Guard([&] {
      std::vector<std::shared_ptr<Device>> devices = Of(self).devices_;
      for (auto& device : devices) device = Of(self).Lend(std::move(device));
      *transfer = NewDataTransfer(std::move(devices));
      return absl::OkStatus();
    });
  };
}

absl::Status Factory::OfferDevices(Hardware known,
                                   std::span<OrtEpDevice*> offers,
                                   size_t& count) {
  count = 0;
  if (devices_.empty()) {
    const std::vector<DeviceInfo> infos =
        plan_only_
            ? std::vector<DeviceInfo>{{.name = "plan-only", .plan_only = true}}
            : DiscoverGpus(logger_);
    for (const DeviceInfo& info : infos) {
      GL_ASSIGN_OR_RETURN(auto device, Device::Open(info));
      devices_.push_back(std::move(device));
    }
  }
  if (devices_.size() > offers.size()) {
    Log(logger_, ORT_LOGGING_LEVEL_WARNING,
        absl::StrCat("ONNX Runtime takes only the first ", offers.size(),
                     " GPUs: choose them with CUDA_VISIBLE_DEVICES"));
    devices_.resize(offers.size());
  }
  for (const std::shared_ptr<Device>& device : devices_) {
    GL_ASSIGN_OR_RETURN(offers[count], Offer(*device, known));
    ++count;
  }
  return absl::OkStatus();
}

absl::StatusOr<OrtEpDevice*> Factory::Offer(const Device& device,
                                            Hardware known) {
  const DeviceInfo& info = device.info();
  GL_ASSIGN_OR_RETURN(const OrtHardwareDevice* hardware,
                      HardwareFor(info, known));
  const auto metadata = MakePairs({{"device_id", absl::StrCat(info.ordinal)},
                                   {"name", info.name},
                                   {"plan_only", info.plan_only ? "1" : "0"}});
  // ONNX Runtime looks here when a provider is selected by name and number.
  const auto options = MakePairs({{"device_id", absl::StrCat(info.ordinal)}});
  OrtEpDevice* offer = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(EpApi().CreateEpDevice(
      this, hardware, metadata.get(), options.get(), &offer)));
  OrtPtr<OrtEpDevice> owned(offer, EpApi().ReleaseEpDevice);
  GL_RETURN_IF_ERROR(
      FromOrt(EpApi().EpDevice_AddAllocatorInfo(offer, device.memory_info())));
  return owned.release();
}

absl::StatusOr<const OrtHardwareDevice*> Factory::HardwareFor(
    const DeviceInfo& info, Hardware known) {
  for (const OrtHardwareDevice* hardware : known) {
    if (!info.plan_only && HasEntry(Api().HardwareDevice_Metadata(hardware),
                                    "pci_bus_id", info.pci_bus_id)) {
      return hardware;
    }
  }
  const auto metadata = info.plan_only
                            ? MakePairs({{"is_virtual", "1"}})
                            : MakePairs({{"pci_bus_id", info.pci_bus_id}});
  OrtHardwareDevice* hardware = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(EpApi().CreateHardwareDevice(
      OrtHardwareDeviceType_GPU, info.plan_only ? 0 : kNvidiaVendorId,
      info.ordinal, info.plan_only ? "graphlease" : "NVIDIA", metadata.get(),
      &hardware)));
  hardware_.emplace_back(hardware, EpApi().ReleaseHardwareDevice);
  return hardware;
}

absl::Status Factory::MakeProvider(
    std::span<const OrtKeyValuePairs* const> selected,
    const OrtSessionOptions* session_options, const OrtLogger* logger,
    OrtEp** provider) {
  for (const std::shared_ptr<Device>& device : devices_) {
    if (selected.size() != 1 ||
        !HasEntry(selected[0], "device_id",
                  absl::StrCat(device->info().ordinal))) {
      continue;
    }
    if (!plan_only_) used_a_gpu_ = true;
    GL_ASSIGN_OR_RETURN(
        auto made,
        Provider::Create(provider_name_, Lend(device), session_options,
                         {.session = logger, .process = logger_}));
    *provider = made.release();
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("a session runs on one device, and ", selected.size(),
                   " were selected: pass one of this provider's devices"));
}

absl::StatusOr<std::shared_ptr<Device>> Factory::DeviceHolding(
    const OrtMemoryDevice* memory) {
  for (const std::shared_ptr<Device>& device : devices_) {
    if (device->Holds(memory)) return Lend(device);
  }
  return absl::InvalidArgumentError(
      "the memory asked for is not that of any of this provider's devices");
}

}  // namespace graphlease::plugin
