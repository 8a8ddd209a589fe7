#include "src/executor/scratch_account.h"

#include <algorithm>

#include "src/base/status_macros.h"

namespace graphlease::executor {

absl::Status ScratchAccount::Admit(size_t bytes, size_t workspace_bytes) {
  requests_.bytes = std::max(requests_.bytes, bytes);
  free_bytes_ =
      std::max(free_bytes_, std::min(workspace_bytes, kFreeWorkspaceBytes));
  absl::Status status = RaiseCharge(bytes);
  if (!status.ok()) requests_.denied_bytes = bytes;
  return status;
}

void ScratchAccount::NoteShortage() {
  requests_.denied_bytes = requests_.bytes;
  LowerCharge(held_bytes());
}

bool ScratchAccount::ChargeForSurplus() {
  const ArenaStats stats = arena_.stats();
  // Trimming leaves up to an eighth, and mapping rounds up to a granule.
  const size_t rounding = stats.mapped_bytes / 8 + stats.granule_bytes;
  return stats.mapped_bytes <= rounding ||
         RaiseCharge(stats.mapped_bytes - rounding).ok();
}

void ScratchAccount::Trim() {
  if (arena_.Trim().ok()) LowerCharge(arena_.stats().needed_bytes);
}

void ScratchAccount::Close() {
  arena_ = Arena();
  LowerCharge(0);
}

absl::Status ScratchAccount::RaiseCharge(size_t scratch_bytes) {
  const size_t charge = ChargeFor(scratch_bytes);
  if (charge <= charged_bytes_) return absl::OkStatus();
  GL_RETURN_IF_ERROR(budget_->Take(charge - charged_bytes_));
  charged_bytes_ = charge;
  return absl::OkStatus();
}

void ScratchAccount::LowerCharge(size_t scratch_bytes) {
  const size_t charge = std::min(charged_bytes_, ChargeFor(scratch_bytes));
  budget_->Give(std::exchange(charged_bytes_, charge) - charge);
}

size_t ScratchAccount::ChargeFor(size_t scratch_bytes) const {
  return scratch_bytes - std::min(scratch_bytes, free_bytes_);
}

}  // namespace graphlease::executor
