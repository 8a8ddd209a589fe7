// What ONNX Runtime looks up in libgraphlease_ort.so.

#include <cstddef>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "graphlease/runtime.h"
#include "plugin/factory.h"
#include "plugin/ort_api.h"

namespace plugin = graphlease::plugin;

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(
    const char* registered_name, const OrtApiBase* api_base,
    const OrtLogger* default_logger, OrtEpFactory** factories,
    size_t max_factories, size_t* factory_count) noexcept {
  if (OrtStatus* status = plugin::ConnectToOrt(*api_base)) return status;
  return plugin::Guard([&] {
    if (max_factories == 0) {
      return absl::InvalidArgumentError("the host left no room for a factory");
    }
    const bool plan_only =
        std::string_view(registered_name).ends_with(".plan_only");
    factories[0] = new plugin::Factory(plan_only, default_logger);
    *factory_count = 1;
    return absl::OkStatus();
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(
    OrtEpFactory* base) noexcept {
  return plugin::Guard([&] {
    std::unique_ptr<plugin::Factory> factory(
        static_cast<plugin::Factory*>(base));
    const bool used_a_gpu = factory->used_a_gpu();
    factory.reset();
    // Refused while the application holds a lease, which is as it should be.
    if (used_a_gpu) graphlease::Shutdown().IgnoreError();
    return absl::OkStatus();
  });
}
