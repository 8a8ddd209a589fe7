#include "src/core/runtime/handle_fate.h"

#include <mutex>
#include <unordered_map>

#include "absl/status/status.h"
#include "src/base/messages.h"

namespace graphlease::internal {
namespace {

using Fates = std::unordered_map<const void*, std::shared_ptr<HandleFate>>;

constinit std::mutex fates_mutex;
// Null while empty. A pointer, so that no destructor runs at exit.
constinit std::atomic<Fates*> fates = nullptr;

std::shared_ptr<HandleFate> FindOrAdd(const void* handle) {
  const std::lock_guard lock(fates_mutex);
  if (fates == nullptr) fates = new Fates;
  Fates& all = *fates;
  if (const auto found = all.find(handle); found != all.end())
    return found->second;
  return all.emplace(handle, std::make_shared<HandleFate>()).first->second;
}

}  // namespace

std::shared_ptr<const HandleFate> FateOf(const void* handle) {
  return FindOrAdd(handle);
}

void NoteDestroyed(const void* handle) {
  if (fates == nullptr) return;
  const std::lock_guard lock(fates_mutex);
  Fates* const all = fates;
  if (all == nullptr) return;
  if (const auto entry = all->extract(handle)) entry.mapped()->destroyed = true;
  if (all->empty()) delete fates.exchange(nullptr);
}

void NoteTimed(const void* event) {
  NoThrow([&] {
    FindOrAdd(event)->timed = true;
    return absl::OkStatus();
  }).IgnoreError();
}

}  // namespace graphlease::internal
