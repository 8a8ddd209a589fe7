#include "src/executor/memory_budget.h"

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"

namespace graphlease::executor {

absl::StatusOr<MemoryBudget::Charge> MemoryBudget::Take(size_t bytes) {
  if (!TryTake(bytes)) {
    const std::lock_guard lock(reclaim_mutex_);
    if (reclaim_) reclaim_();
    if (!TryTake(bytes)) {
      return absl::ResourceExhaustedError(absl::StrCat(
          bytes, " more bytes of device memory are needed on top of ",
          used_bytes(), ", and ", name_, " is ", limit_bytes_,
          ": raise it, or give smaller inputs"));
    }
  }
  return Charge(this, [budget = shared_from_this(), bytes](void* /*unused*/) {
    const std::lock_guard lock(budget->mutex_);
    budget->used_bytes_ -= bytes;
  });
}

MemoryBudget::Memory MemoryBudget::Allocate(
    size_t bytes, absl::FunctionRef<Memory(size_t)> allocate) {
  struct Charged {
    Charge charge;
    std::shared_ptr<std::byte> memory;
  };
  const auto charged = std::make_shared<Charged>();
  GL_ASSIGN_OR_RETURN(charged->charge, Take(bytes));
  GL_ASSIGN_OR_RETURN(charged->memory, allocate(bytes));
  return std::shared_ptr<std::byte>(charged, charged->memory.get());
}

void MemoryBudget::SetReclaimer(std::function<void()> reclaim) {
  const std::lock_guard lock(reclaim_mutex_);
  reclaim_ = std::move(reclaim);
}

size_t MemoryBudget::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_bytes_;
}

bool MemoryBudget::TryTake(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > limit_bytes_ - used_bytes_) return false;
  used_bytes_ += bytes;
  return true;
}

}  // namespace graphlease::executor
