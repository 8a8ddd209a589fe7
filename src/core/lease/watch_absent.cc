// Stands for watch.cc where the toolkit has no CUPTI headers.

#include "absl/status/status.h"
#include "src/core/lease/watch.h"

namespace graphlease::internal {

Watch::Watch() = default;
Watch::~Watch() = default;

absl::StatusOr<std::unique_ptr<Watch>> Watch::Start() {
  return absl::UnavailableError(
      "graphlease was built without CUPTI; install its headers and build "
      "again");
}

WorkObserver::WorkObserver() = default;
WorkObserver::~WorkObserver() = default;

}  // namespace graphlease::internal
