// What ONNX Runtime looks up in libgraphlease_ort.so.

#include <cstddef>

#include "absl/status/status.h"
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
    factories[0] = plugin::Factory::Register(registered_name, default_logger);
    *factory_count = 1;
    return absl::OkStatus();
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(
    OrtEpFactory* base) noexcept {
  return plugin::Guard([&] {
    static_cast<plugin::Factory*>(base)->Unregister();
    return absl::OkStatus();
  });
}
