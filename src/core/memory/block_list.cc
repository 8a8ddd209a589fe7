#include "src/core/memory/block_list.h"

#include <cuda_runtime_api.h>

#include <algorithm>

#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"

namespace graphlease::internal {
namespace {

// The unit in which cudaMalloc() takes large blocks from the device.
constexpr size_t kGranuleBytes = size_t{2} << 20;
constexpr size_t kLoosestFit = 4;

}  // namespace

bool BlockList::Block::Admits(size_t request_end) const {
  return request_end > begin && (end <= kLoosestFit * kGranuleBytes ||
                                 request_end > end / kLoosestFit);
}

absl::StatusOr<std::byte*> BlockList::Provide(size_t offset, size_t bytes) {
  if (bytes == 0) return nullptr;
  const size_t end = offset + bytes;
  size_t outgrown_bytes = 0;
  for (const Block& block : blocks_) {
    if (offset < block.begin || offset >= block.end || !block.Admits(end))
      continue;
    if (end <= block.end)
      return static_cast<std::byte*>(block.memory.get()) +
             (offset - block.begin);
    outgrown_bytes = std::max(outgrown_bytes, block.end - offset);
  }
  // Doubling keeps all outgrown blocks together smaller than the newest.
  if (2 * outgrown_bytes > bytes) {
    absl::StatusOr<std::byte*> roomy = AddBlock(offset, 2 * outgrown_bytes);
    if (!absl::IsResourceExhausted(roomy.status())) return roomy;
  }
  return AddBlock(offset, bytes);
}

absl::StatusOr<std::byte*> BlockList::AddBlock(size_t offset, size_t bytes) {
  bytes = (bytes + kGranuleBytes - 1) / kGranuleBytes * kGranuleBytes;
  blocks_.reserve(blocks_.size() + 1);
  const cuda::CaptureModeScope relaxed;
  void* memory = nullptr;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaMalloc, &memory, bytes));
  blocks_.push_back({{context_, memory}, offset, offset + bytes});
  return static_cast<std::byte*>(memory);
}

void BlockList::Shrink(size_t bytes) {
  std::erase_if(blocks_,
                [bytes](const Block& block) { return !block.Admits(bytes); });
}

size_t BlockList::mapped_bytes() const {
  size_t bytes = 0;
  for (const Block& block : blocks_) bytes += block.end - block.begin;
  return bytes;
}

size_t BlockList::granule_bytes() const { return kGranuleBytes; }

}  // namespace graphlease::internal
