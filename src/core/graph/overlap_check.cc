#include "src/core/graph/overlap_check.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "src/core/graph/binding_checks.h"

namespace graphlease::internal {
namespace {

// Sorting costs about as much as this many passes over the bindings.
constexpr int kChecksWithoutSorting = 8;

uintptr_t BeginOf(const Binding* buffer) {
  return reinterpret_cast<uintptr_t>(buffer->address());
}

uintptr_t EndOf(const Binding* buffer) {
  return BeginOf(buffer) + buffer->bytes;
}

bool IsWritten(const Binding* buffer) {
  return buffer->kind != BindingKind::kIn;
}

bool Conflict(const Binding* a, const Binding* b) {
  return BeginOf(a) < EndOf(b) && BeginOf(b) < EndOf(a) && a != b &&
         HasMemory(*a) && HasMemory(*b) && (IsWritten(a) || IsWritten(b));
}

}  // namespace

void OverlapCheck::Begin(Bindings bindings) {
  bindings_ = bindings;
  checks_ = 0;
}

void OverlapCheck::Reserve(size_t count) {
  by_address_.reserve(count);
  in_conflict_.reserve(count);
}

absl::Status OverlapCheck::Check(int staged_slot) {
  if (checks_ == kChecksWithoutSorting) FindConflicts();
  if (++checks_ > kChecksWithoutSorting && !in_conflict_[staged_slot]) {
    return absl::OkStatus();
  }
  for (const Binding& other : bindings_) {
    if (!Conflict(&bindings_[staged_slot], &other)) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "binding ", staged_slot, " is staged and overlaps binding ", other.slot,
        ". Pass the memory once, as an InOut"));
  }
  return absl::OkStatus();
}

void OverlapCheck::FindConflicts() {
  in_conflict_.assign(bindings_.size(), false);
  by_address_.clear();
  for (const Binding& binding : bindings_) {
    if (HasMemory(binding)) by_address_.push_back(&binding);
  }
  std::ranges::sort(by_address_, {}, BeginOf);

  // Among the buffers below: how far any reaches, and any that is written.
  uintptr_t end = 0;
  uintptr_t written_end = 0;
  for (const Binding* buffer : by_address_) {
    if (BeginOf(buffer) < (IsWritten(buffer) ? end : written_end)) {
      in_conflict_[buffer->slot] = true;
    }
    end = std::max(end, EndOf(buffer));
    if (IsWritten(buffer)) written_end = std::max(written_end, EndOf(buffer));
  }
  // Among those above: where the next begins, and the next that is written.
  uintptr_t begin = std::numeric_limits<uintptr_t>::max();
  uintptr_t written_begin = begin;
  for (const Binding* buffer : std::views::reverse(by_address_)) {
    if (EndOf(buffer) > (IsWritten(buffer) ? begin : written_begin)) {
      in_conflict_[buffer->slot] = true;
    }
    begin = BeginOf(buffer);
    if (IsWritten(buffer)) written_begin = begin;
  }
}

}  // namespace graphlease::internal
