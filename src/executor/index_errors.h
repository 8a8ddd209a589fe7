// How kernels report an index out of range, or an overflow that the precision
// option caused, with no copy and no extra launch.

#ifndef GRAPHLEASE_SRC_EXECUTOR_INDEX_ERRORS_H_
#define GRAPHLEASE_SRC_EXECUTOR_INDEX_ERRORS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace graphlease::executor {

// One flag in mapped host memory for each node and kind of error. Thread-safe.
class IndexErrors {
 public:
  // `flags` points at `count` zeros; at least one.
  IndexErrors(std::shared_ptr<int32_t> flags, size_t count)
      : flags_(std::move(flags)), count_(count) {}

  // The same for every call with this name. Past `count` names, they share.
  int32_t* FlagFor(const std::string& node) { return Find({false, node}); }
  int32_t* OverflowFlagFor(const std::string& node) {
    return Find({true, node});
  }

  // Whether any node has a flag.
  bool in_use();

  // Lowers the raised flags, and fails with the names of their nodes.
  absl::Status Take();

 private:
  // Whether it is for an overflow, and the node.
  using Key = std::pair<bool, std::string>;

  int32_t* Find(Key key);

  const std::shared_ptr<int32_t> flags_;
  const size_t count_;
  std::mutex mutex_;
  std::map<Key, size_t> positions_;
  // By flag, in the order of the steps.
  std::vector<Key> keys_;
  // Whether further nodes use the last flag for indices, and for overflows.
  std::array<bool, 2> is_shared_with_ = {};
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_INDEX_ERRORS_H_
