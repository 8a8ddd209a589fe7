#include "plugin/memory/allocator.h"

#include <utility>

#include "absl/status/statusor.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {

Allocator::Allocator(std::shared_ptr<Device> device,
                     std::shared_ptr<executor::MemoryBudget> budget,
                     const OrtLogger* logger)
    : OrtAllocator{},
      device_(std::move(device)),
      budget_(std::move(budget)),
      logger_(logger),
      cache_([this](size_t bytes) { return NewBlock(bytes); },
             &device_->uses()) {
  if (budget_ != nullptr) budget_->SetReclaimer([this] { cache_.Trim(); });
  version = ORT_API_VERSION;
  Alloc = [](OrtAllocator* self, size_t bytes) noexcept {
    return static_cast<Allocator*>(self)->Allocate(bytes, nullptr);
  };
  Reserve = Alloc;
  AllocOnStream = [](OrtAllocator* self, size_t bytes,
                     OrtSyncStream* stream) noexcept {
    return static_cast<Allocator*>(self)->Allocate(bytes, stream);
  };
  Free = [](OrtAllocator* self, void* address) noexcept {
    static_cast<Allocator*>(self)->cache_.Free(address);
  };
  Info = [](const OrtAllocator* self) noexcept {
    return static_cast<const Allocator*>(self)->device_->memory_info();
  };
  Shrink = [](OrtAllocator* self) noexcept {
    return Guard([&] {
      static_cast<Allocator*>(self)->cache_.Trim();
      return absl::OkStatus();
    });
  };
}

Allocator::~Allocator() {
  if (budget_ != nullptr) budget_->SetReclaimer(nullptr);
}

absl::StatusOr<std::shared_ptr<std::byte>> Allocator::NewBlock(size_t bytes) {
  const auto allocate = [&](size_t size) { return device_->Allocate(size); };
  return budget_ ? budget_->Allocate(bytes, allocate) : allocate(bytes);
}

absl::Status Allocator::AbandonBlocksOfADeadContext() {
  const std::lock_guard lock(generation_mutex_);
  GL_ASSIGN_OR_RETURN(const int64_t generation, device_->HeapGeneration());
  if (std::exchange(generation_, generation) != generation) cache_.Abandon();
  return absl::OkStatus();
}

void* Allocator::Allocate(size_t bytes, OrtSyncStream* stream) noexcept {
  if (bytes == 0) return nullptr;
  void* address = nullptr;
  const OrtPtr<OrtStatus> failure(
      Guard([&]() -> absl::Status {
        GL_RETURN_IF_ERROR(AbandonBlocksOfADeadContext());
        const std::shared_ptr<LeasedStream> leased =
            stream == nullptr
                ? nullptr
                : device_->streams().Find(Api().SyncStream_GetHandle(stream));
        GL_ASSIGN_OR_RETURN(
            address, cache_.Allocate(
                         bytes, leased ? leased->timeline().get() : nullptr));
        return absl::OkStatus();
      }),
      Api().ReleaseStatus);
  if (failure != nullptr) {
    Log(logger_, ORT_LOGGING_LEVEL_ERROR, Api().GetErrorMessage(failure.get()));
  }
  return address;
}

}  // namespace graphlease::plugin
