#include "src/core/memory/mapped_range.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/process_phase.h"

namespace graphlease::internal {

using cuda::driver;
using cuda::Insist;

MappedRange::MappedRange(const cuda::Context& context, int device)
    : context_(context) {
  properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties_.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
}

absl::StatusOr<std::unique_ptr<MappedRange>> MappedRange::Reserve(
    const cuda::Context& context, int device, size_t max_bytes) {
  const cuda::ContextScope scope(context);
  GL_RETURN_IF_ERROR(scope.status());
  const cuda::CaptureModeScope relaxed;
  std::unique_ptr<MappedRange> range(new MappedRange(context, device));
  size_t device_bytes = 0;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuDeviceTotalMem, &device_bytes, device));
  GL_RETURN_IF_ERROR(GL_DRIVER(cuMemGetAllocationGranularity,
                               &range->granule_bytes_, &range->properties_,
                               CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  const size_t bytes =
      range->RoundUp(std::clamp<size_t>(max_bytes, 1, device_bytes));
  GL_RETURN_IF_ERROR(
      GL_DRIVER(cuMemAddressReserve, &range->base_, bytes, 0, 0, 0));
  range->reserved_bytes_ = bytes;
  return range;
}

MappedRange::~MappedRange() {
  Shrink(0);
  const cuda::TeardownScope scope(context_);
  if (reserved_bytes_ == 0 || !cuda::MayCallCuda()) return;
  Insist([&] { return driver().cuMemAddressFree_fn(base_, reserved_bytes_); });
}

size_t MappedRange::RoundUp(size_t bytes) const {
  return (bytes + granule_bytes_ - 1) / granule_bytes_ * granule_bytes_;
}

absl::StatusOr<std::byte*> MappedRange::Provide(size_t offset, size_t bytes) {
  GL_RETURN_IF_ERROR(Grow(offset + bytes));
  return reinterpret_cast<std::byte*>(base_) + offset;
}

absl::Status MappedRange::Grow(size_t bytes) {
  if (bytes <= mapped_bytes_) return absl::OkStatus();
  if (bytes > reserved_bytes_) {
    return absl::ResourceExhaustedError(absl::StrCat(
        bytes, " bytes of scratch are more than the device has memory"));
  }
  const cuda::CaptureModeScope relaxed;
  const size_t before = mapped_bytes_;
  const size_t goal = RoundUp(bytes);
  while (mapped_bytes_ < goal) {
    // A piece is at most an eighth of all before it, which bounds what Shrink()
    // keeps past the bytes asked for.
    absl::Status status = MapPiece(
        std::min(goal - mapped_bytes_,
                 std::max<size_t>(mapped_bytes_ / 8 / granule_bytes_, 1) *
                     granule_bytes_));
    if (!status.ok()) {
      Shrink(before);
      return status;
    }
  }
  return absl::OkStatus();
}

absl::Status MappedRange::MapPiece(size_t bytes) {
  piece_bytes_.reserve(piece_bytes_.size() + 1);
  const CUdeviceptr address = base_ + mapped_bytes_;
  CUmemGenericAllocationHandle memory = 0;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuMemCreate, &memory, bytes, &properties_, 0));
  const CUresult mapped = driver().cuMemMap_fn(address, bytes, 0, memory, 0);
  // From here on the mapping alone keeps the memory.
  Insist([&] { return driver().cuMemRelease_fn(memory); });
  GL_RETURN_IF_ERROR(cuda::Check(mapped, "cuMemMap"));
  const CUmemAccessDesc access = {properties_.location,
                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  const CUresult opened =
      driver().cuMemSetAccess_fn(address, bytes, &access, 1);
  if (opened != CUDA_SUCCESS) {
    Insist([&] { return driver().cuMemUnmap_fn(address, bytes); });
    return cuda::Check(opened, "cuMemSetAccess");
  }
  piece_bytes_.push_back(bytes);
  mapped_bytes_ += bytes;
  return absl::OkStatus();
}

void MappedRange::Shrink(size_t bytes) {
  const cuda::TeardownScope scope(context_);
  while (!piece_bytes_.empty() &&
         mapped_bytes_ - piece_bytes_.back() >= bytes) {
    const size_t piece = piece_bytes_.back();
    piece_bytes_.pop_back();
    mapped_bytes_ -= piece;
    // Mappings belong to the device, so they outlive a destroyed context.
    if (!cuda::MayCallCuda()) continue;
    Insist(
        [&] { return driver().cuMemUnmap_fn(base_ + mapped_bytes_, piece); });
  }
}

}  // namespace graphlease::internal
