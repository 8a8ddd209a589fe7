// One stream's scratch, as it counts towards a model's memory limit.

#ifndef GRAPHLEASE_SRC_EXECUTOR_SCRATCH_ACCOUNT_H_
#define GRAPHLEASE_SRC_EXECUTOR_SCRATCH_ACCOUNT_H_

#include <cstddef>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "graphlease/arena.h"
#include "src/core/recorder/scratch_meter.h"
#include "src/executor/memory_budget.h"

namespace graphlease::executor {

// It charges for scratch before the arena grows, whoever in the body asks for
// it. Not thread-safe.
class ScratchAccount final : public internal::ScratchMeter {
 public:
  // A library's workspace up to this size does not grow with the job, and is
  // free of charge.
  static constexpr size_t kFreeWorkspaceBytes = size_t{32} << 20;

  // What the body has asked for since BeginCall().
  struct Requests {
    size_t bytes = 0;
    // Where the request that found no memory would have ended, or 0.
    size_t denied_bytes = 0;
  };

  ScratchAccount(Arena arena, std::shared_ptr<MemoryBudget> budget)
      : arena_(std::move(arena)), budget_(std::move(budget)) {}
  ScratchAccount(const ScratchAccount&) = delete;
  ScratchAccount& operator=(const ScratchAccount&) = delete;
  ~ScratchAccount() { Close(); }

  void BeginCall() { requests_ = {}; }
  const Requests& requests() const { return requests_; }
  absl::Status Admit(size_t bytes, size_t workspace_bytes) override;
  void NoteShortage() override;

  // Without virtual memory management, an arena holds more than was asked of
  // it. False if the limit has no room for that.
  bool ChargeForSurplus();

  size_t held_bytes() const { return arena_.stats().mapped_bytes; }

  // Waits for the stream's work, and gives back what no graph needs.
  void Trim();
  // Call once the session has closed.
  void Close();

 private:
  absl::Status RaiseCharge(size_t scratch_bytes);
  void LowerCharge(size_t scratch_bytes);
  size_t ChargeFor(size_t scratch_bytes) const;

  Arena arena_;
  const std::shared_ptr<MemoryBudget> budget_;
  Requests requests_;
  size_t free_bytes_ = 0;
  size_t charged_bytes_ = 0;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_SCRATCH_ACCOUNT_H_
