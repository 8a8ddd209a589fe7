#include "src/executor/index_errors.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace graphlease::executor {

int32_t* IndexErrors::Find(Key key) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = positions_.try_emplace(
      std::move(key), std::min(keys_.size(), count_ - 1));
  if (is_new && keys_.size() < count_) {
    keys_.push_back(entry->first);
  } else if (is_new) {
    is_shared_with_[static_cast<int>(entry->first.first)] = true;
  }
  return flags_.get() + entry->second;
}

bool IndexErrors::in_use() {
  const std::lock_guard lock(mutex_);
  return !keys_.empty();
}

absl::Status IndexErrors::Take() {
  const std::lock_guard lock(mutex_);
  std::array<std::string, 2> names;
  for (size_t i = 0; i < keys_.size(); ++i) {
    const std::atomic_ref<int32_t> flag(flags_.get()[i]);
    if (flag == 0) continue;
    flag = 0;
    const auto& [overflows, node] = keys_[i];
    std::string& list = names[static_cast<int>(overflows)];
    absl::StrAppend(&list, list.empty() ? "'" : ", '", node, "'");
    for (size_t kind = 0; kind < names.size() && i + 1 == count_; ++kind) {
      if (!is_shared_with_[kind]) continue;
      names[kind] += &names[kind] == &list
                         ? " or a later one"
                         : absl::StrCat(" after '", node, "', perhaps");
    }
  }
  const auto& [indices, overflows] = names;
  std::vector<std::string> errors;
  if (!indices.empty()) {
    errors.push_back(absl::StrCat(
        "an index is out of range at node ", indices,
        ", so the outputs since the last wait are not valid: check the inputs "
        "that hold indices, such as token ids"));
  }
  if (!overflows.empty()) {
    errors.push_back(absl::StrCat(
        "precision=fp16 overflowed at node ", overflows,
        ": a finite value is beyond 65504, so the outputs since the last wait "
        "are not valid. Use precision=bf16, or precision=model"));
  }
  return errors.empty()
             ? absl::OkStatus()
             : absl::InvalidArgumentError(absl::StrJoin(errors, "; "));
}

}  // namespace graphlease::executor
