#ifndef GRAPHLEASE_TESTS_CORE_SIM_MACHINE_BLOCK_POOL_H_
#define GRAPHLEASE_TESTS_CORE_SIM_MACHINE_BLOCK_POOL_H_

#include <cstddef>
#include <vector>

namespace graphlease::sim {

// The host memory behind allocations. As on a GPU, a small allocation gets the
// address of the last one like it that was freed. The host's allocator does
// that only by chance, and tests of stale addresses rely on it.
class BlockPool {
 public:
  BlockPool();
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;
  ~BlockPool();

  void* Take(int device, size_t bytes);
  void GiveBack(void* block, int device, size_t bytes);

 private:
  struct Spare {
    void* block;
    int device;
    size_t bytes;
  };

  // Latest last.
  std::vector<Spare> spares_;
};

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_MACHINE_BLOCK_POOL_H_
