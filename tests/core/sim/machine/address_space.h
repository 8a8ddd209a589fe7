// Host memory posing as device memory.

#ifndef GRAPHLEASE_TESTS_CORE_SIM_MACHINE_ADDRESS_SPACE_H_
#define GRAPHLEASE_TESTS_CORE_SIM_MACHINE_ADDRESS_SPACE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "tests/core/sim/machine/block_pool.h"

namespace graphlease::sim {

struct Context;

inline uintptr_t AddressOf(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}
inline void* PointerTo(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver API uses integers.
  return reinterpret_cast<void*>(address);
}

// Memory counted against a device for as long as a handle or a region holds it.
struct Backing {
  static constexpr int kPinned = -1;

  int device = kPinned;
  size_t bytes = 0;
  uint64_t id = 0;
};

// An allocation, or one mapping in a reserved range.
struct Region {
  uintptr_t begin = 0;
  size_t bytes = 0;
  std::shared_ptr<const Backing> backing;
  // Null for a mapping, which outlives contexts.
  const Context* owner = nullptr;
  bool accessible = true;

  uintptr_t end() const { return begin + bytes; }
};

// Methods that change something check their arguments as CUDA does, and fail
// the current call. Unlike on a GPU, contents belong to a mapping and not to
// its backing, so they neither alias nor survive Unmap().
class AddressSpace {
 public:
  const Region* Find(uintptr_t address) const;
  // The start of the reserved range around `address`, or zero.
  uintptr_t ReservationOf(uintptr_t address) const;

  bool IsPageable(uintptr_t address) const;
  bool IsAccessible(uintptr_t address, size_t bytes) const;
  // Whether a kernel on `device` may be given this address.
  bool IsReachable(uintptr_t address, int device) const;

  // `device` may be Backing::kPinned.
  std::shared_ptr<const Backing> Commit(int device, size_t bytes);
  size_t CommittedBytes(int device) const;
  void set_limit(size_t bytes) { limit_ = bytes; }

  void* Allocate(const Context& owner, int device, size_t bytes);
  void Free(void* pointer, bool pinned);
  void FreeAllOf(const Context& owner);

  uintptr_t Reserve(size_t bytes, size_t alignment);
  void Unreserve(uintptr_t begin, size_t bytes);
  size_t ReservedBytes() const;
  void Map(uintptr_t begin, size_t bytes,
           std::shared_ptr<const Backing> backing);
  void GrantAccess(uintptr_t begin, size_t bytes, int device);
  void Unmap(uintptr_t begin, size_t bytes);

 private:
  void GiveBack(const Region& allocation);
  void RequireWholeMappings(uintptr_t begin, size_t bytes) const;

  BlockPool blocks_;
  std::map<uintptr_t, Region> regions_;
  std::map<uintptr_t, size_t> reservations_;
  std::map<int, size_t> committed_;
  size_t limit_ = SIZE_MAX;
  uint64_t last_backing_id_ = 0;
};

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_MACHINE_ADDRESS_SPACE_H_
