#include "graphlease/arena.h"

#include <utility>

#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/lease/end_of_handle.h"
#include "src/core/lease/lease.h"
#include "src/core/memory/scratch_arena.h"

namespace graphlease {
namespace {

using internal::ScratchArena;

absl::Status Leave(ScratchArena& arena) {
  const internal::StreamLock lock(*arena.lease()->record(), &arena);
  arena.RemoveUser();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Arena> Arena::Create(const LeaseToken& token,
                                    ArenaOptions options,
                                    std::source_location where) {
  return internal::NoThrow([&]() -> absl::StatusOr<Arena> {
    GL_ASSIGN_OR_RETURN(auto lease, internal::Lease::Of(token));
    Arena arena;
    GL_ASSIGN_OR_RETURN(
        arena.arena_,
        ScratchArena::Open(std::move(lease),
                           internal::Describe("arena", options.name, where),
                           options.limit_bytes));
    return arena;
  });
}

Arena& Arena::operator=(Arena&& other) noexcept {
  Arena taken(std::move(other));
  arena_.swap(taken.arena_);
  return *this;
}

Arena::~Arena() { internal::EndHandle(arena_, Leave); }

absl::Status Arena::Trim() {
  return internal::NoThrow([&] {
    if (arena_ == nullptr) {
      return absl::FailedPreconditionError(
          "the Arena is empty: it was moved from or never made");
    }
    return internal::About(arena_->name(), arena_->Trim());
  });
}

ArenaStats Arena::stats() const {
  return arena_ == nullptr ? ArenaStats() : arena_->stats();
}

}  // namespace graphlease
