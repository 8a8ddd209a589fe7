#include "plugin/memory/allocator.h"

#include <cstdint>
#include <mutex>
#include <utility>

#include "absl/status/statusor.h"
#include "plugin/device/block_cache.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {

class Allocator::Blocks final : public executor::MemoryCache {
 public:
  Blocks(std::shared_ptr<Device> device,
         std::shared_ptr<executor::MemoryBudget> budget)
      : device_(std::move(device)),
        budget_(std::move(budget)),
        cache_([this](size_t bytes) { return NewBlock(bytes); },
               &device_->uses()) {}

  absl::StatusOr<void*> Allocate(size_t bytes, const Timeline* stream) {
    GL_RETURN_IF_ERROR(AbandonBlocksOfADeadContext());
    void* address = nullptr;
    GL_RETURN_IF_ERROR(budget_->WithRoom([&]() -> absl::Status {
      GL_ASSIGN_OR_RETURN(address, cache_.Allocate(bytes, stream));
      return absl::OkStatus();
    }));
    return address;
  }

  void Free(void* address) noexcept { cache_.Free(address); }

  void Reclaim(executor::Pressure pressure) override {
    if (pressure != executor::Pressure::kEviction) cache_.Trim();
  }

 private:
  executor::MemoryBudget::Memory NewBlock(size_t bytes) {
    return budget_->TryAllocate(
        bytes, [&](size_t size) { return device_->Allocate(size); });
  }

  absl::Status AbandonBlocksOfADeadContext() {
    const std::lock_guard lock(generation_mutex_);
    GL_ASSIGN_OR_RETURN(const int64_t generation, device_->HeapGeneration());
    if (std::exchange(generation_, generation) != generation) cache_.Abandon();
    return absl::OkStatus();
  }

  const std::shared_ptr<Device> device_;
  const std::shared_ptr<executor::MemoryBudget> budget_;
  // Of the heap from which the cache has its blocks.
  std::mutex generation_mutex_;
  int64_t generation_ = 0;
  BlockCache cache_;
};

Allocator::Allocator(std::shared_ptr<Device> device,
                     std::shared_ptr<executor::MemoryBudget> budget,
                     const OrtLogger* logger)
    : OrtAllocator{},
      device_(std::move(device)),
      budget_(std::move(budget)),
      logger_(logger),
      blocks_(std::make_shared<Blocks>(device_, budget_)) {
  budget_->AddCache(blocks_);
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
    static_cast<Allocator*>(self)->blocks_->Free(address);
  };
  Info = [](const OrtAllocator* self) noexcept {
    return static_cast<const Allocator*>(self)->device_->memory_info();
  };
  Shrink = [](OrtAllocator* self) noexcept {
    return Guard([&] {
      static_cast<Allocator*>(self)->budget_->Reclaim(
          executor::Pressure::kShrink);
      return absl::OkStatus();
    });
  };
}

void* Allocator::Allocate(size_t bytes, OrtSyncStream* stream) noexcept {
  if (bytes == 0) return nullptr;
  void* address = nullptr;
  const OrtPtr<OrtStatus> failure(
      Guard([&]() -> absl::Status {
        const std::shared_ptr<LeasedStream> leased =
            stream == nullptr
                ? nullptr
                : device_->streams().Find(Api().SyncStream_GetHandle(stream));
        GL_ASSIGN_OR_RETURN(
            address, blocks_->Allocate(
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
