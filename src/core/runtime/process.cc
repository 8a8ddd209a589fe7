#include "src/core/runtime/process.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graphlease/runtime.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/process_phase.h"

namespace graphlease::internal {
namespace {

using cuda::ProcessPhase;

constexpr std::chrono::seconds kExitTimeout{10};

// None of these has a destructor: it would run after CUDA has gone.
constinit std::mutex registry_mutex;
constinit Holders* registry = nullptr;
constinit std::atomic<Retiree*> retirees = nullptr;
constinit std::once_flag fork_handler_set;
constinit std::once_flag exit_handler_set;

void DrainAtExit() {
  if (!cuda::ProcessIsRunning()) return;
  cuda::process_phase = ProcessPhase::kDraining;
  const Deadline deadline = DeadlineAfter(kExitTimeout);
  NoThrow([&] {
    for (const auto& lease : Registered(Rank::kLease)) {
      const absl::Status status = lease->Drain(deadline);
      if (!IsDrained(status)) {
        Warn(absl::StrCat("exiting under ", lease->name(),
                          ", which did not drain: ", status.message()));
      }
    }
    return absl::OkStatus();
  }).IgnoreError();
  cuda::process_phase = ProcessPhase::kExited;
}

void MarkForked() { cuda::process_phase = ProcessPhase::kForked; }

absl::StatusOr<std::unique_ptr<Holders>> TakeRegistry() {
  const std::lock_guard lock(registry_mutex);
  if (registry == nullptr) return nullptr;
  std::string leases;
  for (const auto& holder : *registry) {
    if (holder->rank() != Rank::kLease) continue;
    absl::StrAppend(&leases, leases.empty() ? "" : ", ", holder->name());
  }
  if (!leases.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot shut down while leases are live: ", leases,
                     ". Release them first"));
  }
  return std::unique_ptr<Holders>(std::exchange(registry, nullptr));
}

}  // namespace

absl::Status CheckProcess() {
  if (cuda::ProcessIsRunning()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      cuda::process_phase == ProcessPhase::kForked
          ? "this process was forked after graphlease was first used, and CUDA "
            "does not survive a fork. Fork before first use, or exec"
          : "the process is exiting. Finish GPU work before main() returns");
}

absl::Status StartProcess() {
  GL_RETURN_IF_ERROR(CheckProcess());
  GL_RETURN_IF_ERROR(cuda::LoadDriver());
  std::call_once(fork_handler_set, pthread_atfork, nullptr, nullptr,
                 MarkForked);
  return absl::OkStatus();
}

void Register(std::shared_ptr<Holder> holder) {
  // By now CUDA has set its own exit handlers, so ours runs before them.
  std::call_once(exit_handler_set, [] { std::atexit(DrainAtExit); });
  const std::lock_guard lock(registry_mutex);
  if (registry == nullptr) registry = new Holders;
  registry->push_back(std::move(holder));
}

void Unregister(const Holder& holder) {
  const std::lock_guard lock(registry_mutex);
  if (registry != nullptr) Remove(*registry, holder);
}

Holders Registered(Rank rank) {
  Holders matching;
  const std::lock_guard lock(registry_mutex);
  if (registry == nullptr) return matching;
  for (const auto& holder : *registry) {
    if (holder->rank() == rank) matching.push_back(holder);
  }
  return matching;
}

std::shared_ptr<Holder> FindRegistered(
    Rank rank, absl::FunctionRef<bool(const Holder&)> matches) {
  const std::lock_guard lock(registry_mutex);
  if (registry == nullptr) return nullptr;
  for (const auto& holder : *registry) {
    if (holder->rank() == rank && matches(*holder)) return holder;
  }
  return nullptr;
}

void Retiree::Retire(Retiree* retiree) {
  retiree->next_ = retirees;
  while (!retirees.compare_exchange_weak(retiree->next_, retiree)) {
  }
}

void Retiree::CloseAll() {
  if (retirees == nullptr) return;
  for (Retiree* next = retirees.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Retiree> retiree(std::exchange(next, next->next_));
    retiree->Close();
  }
}

}  // namespace graphlease::internal

namespace graphlease {

absl::Status Shutdown() {
  return internal::NoThrow([]() -> absl::Status {
    // From a global's destructor: the operating system takes over.
    if (cuda::process_phase == cuda::ProcessPhase::kExited) {
      return absl::OkStatus();
    }
    GL_RETURN_IF_ERROR(internal::CheckProcess());
    GL_ASSIGN_OR_RETURN(const auto holders, internal::TakeRegistry());
    if (holders != nullptr) internal::CloseByRank(*holders);
    internal::Retiree::CloseAll();
    return absl::OkStatus();
  });
}

}  // namespace graphlease
