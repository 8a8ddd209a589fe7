// How kernels report an index out of range, with no copy and no extra launch.

#ifndef GRAPHLEASE_SRC_EXECUTOR_INDEX_ERRORS_H_
#define GRAPHLEASE_SRC_EXECUTOR_INDEX_ERRORS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace graphlease::executor {

// One flag in mapped host memory for each node that indexes. Thread-safe.
class IndexErrors {
 public:
  // `flags` points at `count` zeros; at least one.
  IndexErrors(std::shared_ptr<int32_t> flags, size_t count)
      : flags_(std::move(flags)), count_(count) {}

  // The same for every call with this name. Past `count` names, they share.
  int32_t* FlagFor(const std::string& node);

  // Whether any node has a flag.
  bool in_use();

  // Lowers the raised flags, and fails with the names of their nodes.
  absl::Status Take();

 private:
  const std::shared_ptr<int32_t> flags_;
  const size_t count_;
  std::mutex mutex_;
  std::vector<std::string> nodes_;
  bool last_flag_is_shared_ = false;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_INDEX_ERRORS_H_
