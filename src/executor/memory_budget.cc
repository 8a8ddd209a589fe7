#include "src/executor/memory_budget.h"

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"

namespace graphlease::executor {

absl::Status MemoryBudget::Take(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes <= limit_bytes_ - used_bytes_) {
    used_bytes_ += bytes;
    return absl::OkStatus();
  }
  ++refusals_;
  return absl::ResourceExhaustedError(
      absl::StrCat(bytes, " more bytes of device memory are needed on top of ",
                   used_bytes_, ", and ", name_, " is ", limit_bytes_,
                   ": raise it, or give smaller inputs"));
}

void MemoryBudget::Give(size_t bytes) {
  const std::lock_guard lock(mutex_);
  used_bytes_ -= bytes;
}

MemoryBudget::Memory MemoryBudget::TryAllocate(size_t bytes, Source source) {
  struct Charged {
    ~Charged() {
      memory.reset();
      if (budget != nullptr) budget->Give(bytes);
    }

    std::shared_ptr<MemoryBudget> budget;
    size_t bytes = 0;
    std::shared_ptr<std::byte> memory;
  };
  const auto charged = std::make_shared<Charged>();
  GL_RETURN_IF_ERROR(Take(bytes));
  charged->budget = shared_from_this();
  charged->bytes = bytes;
  GL_ASSIGN_OR_RETURN(charged->memory, source(bytes));
  return std::shared_ptr<std::byte>(charged, charged->memory.get());
}

absl::Status MemoryBudget::WithRoom(absl::FunctionRef<absl::Status()> attempt) {
  absl::Status status = attempt();
  if (!absl::IsResourceExhausted(status)) return status;
  Reclaim(Pressure::kShortage);
  const int64_t refusals = refusals_;
  status = attempt();
  if (absl::IsResourceExhausted(status) && device_ != nullptr &&
      refusals_ == refusals) {
    device_->Reclaim(Pressure::kShortage);
    status = attempt();
  }
  if (absl::IsResourceExhausted(status)) gave_up_ = true;
  return status;
}

MemoryBudget::Memory MemoryBudget::Allocate(size_t bytes, Source source) {
  std::shared_ptr<std::byte> memory;
  GL_RETURN_IF_ERROR(WithRoom([&]() -> absl::Status {
    GL_ASSIGN_OR_RETURN(memory, TryAllocate(bytes, source));
    return absl::OkStatus();
  }));
  return memory;
}

void MemoryBudget::AddCache(const std::weak_ptr<MemoryCache>& cache) {
  if (device_ != nullptr) device_->AddCache(cache);
  const std::lock_guard lock(mutex_);
  std::erase_if(caches_, [](const auto& known) { return known.expired(); });
  caches_.push_back(cache);
}

void MemoryBudget::Reclaim(Pressure pressure) {
  std::unique_lock lock(mutex_);
  const std::vector<std::weak_ptr<MemoryCache>> caches = caches_;
  lock.unlock();
  for (const std::weak_ptr<MemoryCache>& known : caches) {
    if (const auto cache = known.lock()) cache->Reclaim(pressure);
  }
}

void MemoryBudget::ReclaimAfterRefusal() {
  if (gave_up_ && gave_up_.exchange(false)) Reclaim(Pressure::kShortage);
}

size_t MemoryBudget::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_bytes_;
}

}  // namespace graphlease::executor
