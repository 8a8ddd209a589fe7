#include "src/core/memory/scratch_arena.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/lease/stream_record.h"

namespace graphlease::internal {

ScratchArena::Claim::Claim(ScratchArena& arena, size_t bytes)
    : arena_(arena), position_(arena.claims_.insert(bytes)) {
  arena_.NoteClaims();
}

ScratchArena::Claim::~Claim() {
  arena_.claims_.erase(position_);
  arena_.NoteClaims();
}

absl::StatusOr<std::shared_ptr<ScratchArena>> ScratchArena::Open(
    std::shared_ptr<Lease> lease, std::string name, size_t limit_bytes) {
  const StreamRecord& record = *lease->record();
  GL_ASSIGN_OR_RETURN(
      std::unique_ptr<ScratchMemory> memory,
      ScratchMemory::Open(record.context, record.device.ordinal, limit_bytes));
  auto arena = std::make_shared<ScratchArena>(std::move(lease), std::move(name),
                                              limit_bytes, std::move(memory));
  GL_RETURN_IF_ERROR(arena->lease_->Add(arena));
  return arena;
}

ScratchArena::ScratchArena(std::shared_ptr<Lease> lease, std::string name,
                           size_t limit_bytes,
                           std::unique_ptr<ScratchMemory> memory)
    : Holder(Rank::kArena, std::move(name)),
      lease_(std::move(lease)),
      limit_bytes_(limit_bytes),
      granule_bytes_(memory->granule_bytes()),
      memory_(std::move(memory)) {}

void ScratchArena::RemoveUser() {
  if (--users_ == 0) Close();
}

absl::Status ScratchArena::CheckLimit(size_t offset, size_t bytes) const {
  if (offset <= limit_bytes_ && bytes <= limit_bytes_ - offset) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("the body asks for ", bytes, " bytes of scratch on top of ",
                   offset, ", past the limit of ", limit_bytes_, " of ", name(),
                   ". Raise the limit or ask for less"));
}

absl::StatusOr<std::byte*> ScratchArena::Provide(size_t offset, size_t bytes) {
  GL_RETURN_IF_ERROR(CheckLimit(offset, bytes));
  absl::StatusOr<std::byte*> address = memory_->Provide(offset, bytes);
  GL_RETURN_IF_ERROR(About(name(), address.status()));
  mapped_bytes_ = memory_->mapped_bytes();
  peak_bytes_ = std::max<size_t>(peak_bytes_, offset + bytes);
  return address;
}

absl::Status ScratchArena::Trim() {
  GL_RETURN_IF_ERROR(StreamLock::CheckAvailable());
  // Most of the waiting happens here, where it holds up no other thread.
  GL_RETURN_IF_ERROR(lease_->DrainHolders(kNoDeadline));
  const StreamLock lock(*lease_->record(), this);
  GL_RETURN_IF_ERROR(lease_->CheckOpen());
  GL_RETURN_IF_ERROR(lease_->DrainHolders(kNoDeadline));
  memory_->Shrink(needed_bytes_);
  mapped_bytes_ = memory_->mapped_bytes();
  return absl::OkStatus();
}

void ScratchArena::Close() {
  memory_.reset();
  mapped_bytes_ = 0;
  lease_->Remove(*this);
}

ArenaStats ScratchArena::stats() const {
  return {.mapped_bytes = mapped_bytes_,
          .needed_bytes = needed_bytes_,
          .peak_bytes = peak_bytes_,
          .granule_bytes = granule_bytes_};
}

void ScratchArena::NoteClaims() {
  needed_bytes_ = claims_.empty() ? 0 : *claims_.rbegin();
}

}  // namespace graphlease::internal
