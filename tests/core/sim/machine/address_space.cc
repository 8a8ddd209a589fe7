#include "tests/core/sim/machine/address_space.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <utility>

#include "tests/core/sim/machine/call.h"
#include "tests/core/sim/simulator.h"

namespace graphlease::sim {
namespace {

// Fresh memory is not zero, so that nothing comes to rely on it.
constexpr int kGarbage = 0xA5;
constexpr size_t kGarbageBytes = size_t{16} << 10;
constexpr int kReservedFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

void Scribble(uintptr_t begin, size_t bytes) {
  std::memset(PointerTo(begin), kGarbage, std::min(bytes, kGarbageBytes));
}

}  // namespace

const Region* AddressSpace::Find(uintptr_t address) const {
  const auto next = regions_.upper_bound(address);
  if (next == regions_.begin()) return nullptr;
  const Region& region = std::prev(next)->second;
  return address < region.end() ? &region : nullptr;
}

uintptr_t AddressSpace::ReservationOf(uintptr_t address) const {
  const auto next = reservations_.upper_bound(address);
  if (next == reservations_.begin()) return 0;
  const auto [begin, bytes] = *std::prev(next);
  return address - begin < bytes ? begin : 0;
}

bool AddressSpace::IsPageable(uintptr_t address) const {
  return Find(address) == nullptr && ReservationOf(address) == 0;
}

bool AddressSpace::IsAccessible(uintptr_t address, size_t bytes) const {
  const Region* region = Find(address);
  while (region != nullptr && region->accessible) {
    if (bytes <= region->end() - address) return true;
    if (region->owner != nullptr) break;
    region = Find(region->end());
  }
  return false;
}

bool AddressSpace::IsReachable(uintptr_t address, int device) const {
  const Region* region = Find(address);
  // A pointer to the end of a buffer is harmless.
  if (region == nullptr) region = Find(address - 1);
  return region != nullptr && region->accessible &&
         (region->backing->device == device ||
          region->backing->device == Backing::kPinned);
}

std::shared_ptr<const Backing> AddressSpace::Commit(int device, size_t bytes) {
  const size_t limit = device == Backing::kPinned
                           ? kDeviceBytes
                           : std::min(limit_, kDeviceBytes);
  Require(bytes <= limit && committed_[device] <= limit - bytes,
          cudaErrorMemoryAllocation);
  committed_[device] += bytes;
  return {new Backing{device, bytes, ++last_backing_id_},
          [this](const Backing* backing) {
            committed_[backing->device] -= backing->bytes;
            delete backing;
          }};
}

size_t AddressSpace::CommittedBytes(int device) const {
  const auto found = committed_.find(device);
  return found == committed_.end() ? 0 : found->second;
}

void* AddressSpace::Allocate(const Context& owner, int device, size_t bytes) {
  if (bytes == 0) return nullptr;
  std::shared_ptr<const Backing> backing = Commit(device, bytes);
  void* pointer = blocks_.Take(device, bytes);
  const uintptr_t begin = AddressOf(pointer);
  Scribble(begin, bytes);
  regions_[begin] = {begin, bytes, std::move(backing), &owner};
  return pointer;
}

void AddressSpace::Free(void* pointer, bool pinned) {
  const auto found = regions_.find(AddressOf(pointer));
  if (found == regions_.end() || found->second.owner == nullptr ||
      pinned != (found->second.backing->device == Backing::kPinned)) {
    FailWithFault("was given memory that is not a live allocation of its kind");
  }
  GiveBack(found->second);
  regions_.erase(found);
}

void AddressSpace::FreeAllOf(const Context& owner) {
  std::erase_if(regions_, [&](const auto& entry) {
    if (entry.second.owner != &owner) return false;
    GiveBack(entry.second);
    return true;
  });
}

void AddressSpace::GiveBack(const Region& allocation) {
  blocks_.GiveBack(PointerTo(allocation.begin), allocation.backing->device,
                   allocation.bytes);
}

uintptr_t AddressSpace::Reserve(size_t bytes, size_t alignment) {
  Require(bytes > 0 && bytes % kGranuleBytes == 0 &&
          (alignment & (alignment - 1)) == 0);
  alignment = std::max(alignment, kGranuleBytes);
  Require(bytes <= SIZE_MAX - alignment, cudaErrorMemoryAllocation);
  void* padded =
      mmap(nullptr, bytes + alignment, PROT_NONE, kReservedFlags, -1, 0);
  Require(padded != MAP_FAILED, cudaErrorMemoryAllocation);
  const size_t head = (alignment - AddressOf(padded) % alignment) % alignment;
  const uintptr_t begin = AddressOf(padded) + head;
  if (head > 0) munmap(padded, head);
  munmap(PointerTo(begin + bytes), alignment - head);
  reservations_[begin] = bytes;
  return begin;
}

void AddressSpace::Unreserve(uintptr_t begin, size_t bytes) {
  const auto found = reservations_.find(begin);
  if (found == reservations_.end() || found->second != bytes) {
    FailWithFault("was given a range that is not reserved");
  }
  const auto mapping = regions_.lower_bound(begin);
  Require(mapping == regions_.end() || mapping->first >= begin + bytes);
  munmap(PointerTo(begin), bytes);
  reservations_.erase(found);
}

size_t AddressSpace::ReservedBytes() const {
  size_t total = 0;
  for (const auto& [begin, bytes] : reservations_) total += bytes;
  return total;
}

void AddressSpace::Map(uintptr_t begin, size_t bytes,
                       std::shared_ptr<const Backing> backing) {
  Require(begin % kGranuleBytes == 0 && bytes == backing->bytes);
  Require(ReservationOf(begin) != 0 &&
          ReservationOf(begin) == ReservationOf(begin + bytes - 1));
  const auto next = regions_.lower_bound(begin);
  Require(Find(begin) == nullptr &&
          (next == regions_.end() || next->first >= begin + bytes));
  regions_[begin] = {begin, bytes, std::move(backing), nullptr, false};
}

void AddressSpace::GrantAccess(uintptr_t begin, size_t bytes, int device) {
  RequireWholeMappings(begin, bytes);
  for (uintptr_t at = begin; at < begin + bytes; at = regions_[at].end()) {
    Region& region = regions_[at];
    Require(region.backing->device == device, cudaErrorInvalidDevice);
    if (region.accessible) continue;
    Require(mprotect(PointerTo(at), region.bytes, PROT_READ | PROT_WRITE) == 0,
            cudaErrorMemoryAllocation);
    region.accessible = true;
    Scribble(at, region.bytes);
  }
}

void AddressSpace::Unmap(uintptr_t begin, size_t bytes) {
  RequireWholeMappings(begin, bytes);
  Require(mmap(PointerTo(begin), bytes, PROT_NONE, kReservedFlags | MAP_FIXED,
               -1, 0) != MAP_FAILED,
          cudaErrorOperatingSystem);
  regions_.erase(regions_.find(begin), regions_.lower_bound(begin + bytes));
}

void AddressSpace::RequireWholeMappings(uintptr_t begin, size_t bytes) const {
  uintptr_t at = begin;
  while (at < begin + bytes) {
    const auto found = regions_.find(at);
    Require(found != regions_.end() && found->second.owner == nullptr);
    at = found->second.end();
  }
  Require(bytes > 0 && at == begin + bytes);
}

}  // namespace graphlease::sim
