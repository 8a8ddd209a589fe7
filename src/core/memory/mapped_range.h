#ifndef GRAPHLEASE_SRC_CORE_MEMORY_MAPPED_RANGE_H_
#define GRAPHLEASE_SRC_CORE_MEMORY_MAPPED_RANGE_H_

#include <cuda.h>

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/core/cuda/context.h"
#include "src/core/memory/scratch_memory.h"

namespace graphlease::internal {

// A reserved range of device addresses whose first part is backed by memory.
class MappedRange final : public ScratchMemory {
 public:
  // Reserves `max_bytes`, or as much as the device has memory if that is less.
  static absl::StatusOr<std::unique_ptr<MappedRange>> Reserve(
      const cuda::Context& context, int device, size_t max_bytes);

  MappedRange(const MappedRange&) = delete;
  MappedRange& operator=(const MappedRange&) = delete;
  ~MappedRange() override;

  absl::StatusOr<std::byte*> Provide(size_t offset, size_t bytes) override;
  // Unmaps the pieces that lie wholly past the first `bytes`.
  void Shrink(size_t bytes) override;

  size_t mapped_bytes() const override { return mapped_bytes_; }
  size_t granule_bytes() const override { return granule_bytes_; }

 private:
  MappedRange(const cuda::Context& context, int device);

  // Maps at least the first `bytes`.
  absl::Status Grow(size_t bytes);
  absl::Status MapPiece(size_t bytes);
  size_t RoundUp(size_t bytes) const;

  const cuda::Context context_;
  CUmemAllocationProp properties_ = {};
  size_t granule_bytes_ = 0;
  CUdeviceptr base_ = 0;
  size_t reserved_bytes_ = 0;
  size_t mapped_bytes_ = 0;
  std::vector<size_t> piece_bytes_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_MEMORY_MAPPED_RANGE_H_
