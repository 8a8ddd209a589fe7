#include "src/executor/index_errors.h"

#include <algorithm>
#include <atomic>

#include "absl/strings/str_cat.h"

namespace graphlease::executor {

int32_t* IndexErrors::FlagFor(const std::string& node) {
  const std::lock_guard lock(mutex_);
  const size_t position = std::ranges::find(nodes_, node) - nodes_.begin();
  if (position == count_) {
    last_flag_is_shared_ = true;
    return flags_.get() + count_ - 1;
  }
  if (position == nodes_.size()) nodes_.push_back(node);
  return flags_.get() + position;
}

bool IndexErrors::in_use() {
  const std::lock_guard lock(mutex_);
  return !nodes_.empty();
}

absl::Status IndexErrors::Take() {
  const std::lock_guard lock(mutex_);
  std::string names;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const std::atomic_ref<int32_t> flag(flags_.get()[i]);
    if (flag == 0) continue;
    flag = 0;
    absl::StrAppend(&names, names.empty() ? "'" : ", '", nodes_[i], "'");
    if (last_flag_is_shared_ && i + 1 == count_) names += " or a later one";
  }
  if (names.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "an index is out of range at node ", names,
      ", so the outputs since the last wait are not valid: check the inputs "
      "that hold indices, such as token ids"));
}

}  // namespace graphlease::executor
