#include "src/core/runtime/library_loader.h"

#include <atomic>

namespace graphlease::internal {
namespace {

constinit std::atomic<void (*)(const char*)> loader = nullptr;

}  // namespace

void SetLibraryLoader(void (*load)(const char* name)) { loader = load; }

void RequestLibrary(const char* name) {
  if (const auto load = loader.load()) load(name);
}

}  // namespace graphlease::internal
