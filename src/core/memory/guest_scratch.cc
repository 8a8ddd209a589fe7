#include "src/core/memory/guest_scratch.h"

#include <memory>
#include <utility>

#include "src/base/status_macros.h"
#include "src/core/lease/callers_graph.h"
#include "src/core/memory/scratch_memory.h"
#include "src/core/runtime/process.h"

namespace graphlease::internal {
namespace {

class GuestBlock : public Retiree {
 public:
  explicit GuestBlock(std::unique_ptr<ScratchMemory> memory)
      : Retiree(Rank::kArena, "guest scratch"), memory_(std::move(memory)) {}

  void Close() override { memory_.reset(); }

 private:
  std::unique_ptr<ScratchMemory> memory_;
};

}  // namespace

absl::StatusOr<std::byte*> GuestScratch::Provide(size_t offset, size_t bytes) {
  GL_RETURN_IF_ERROR(arena_.CheckLimit(offset, bytes));
  if (offset < block_begin_ || offset + bytes > block_end_) {
    GL_RETURN_IF_ERROR(AddBlock(offset, bytes));
  }
  return block_ + (offset - block_begin_);
}

absl::Status GuestScratch::AddBlock(size_t offset, size_t bytes) {
  const StreamRecord& record = *arena_.lease()->record();
  GL_ASSIGN_OR_RETURN(
      std::unique_ptr<ScratchMemory> memory,
      ScratchMemory::Open(record.context, record.device.ordinal, bytes));
  GL_ASSIGN_OR_RETURN(std::byte* const base, memory->Provide(0, bytes));
  const size_t mapped_bytes = memory->mapped_bytes();

  GL_RETURN_IF_ERROR(GiveToGraph(
      callers_graph_, std::make_unique<GuestBlock>(std::move(memory))));
  block_ = base;
  block_begin_ = offset;
  block_end_ = offset + mapped_bytes;
  return absl::OkStatus();
}

}  // namespace graphlease::internal
