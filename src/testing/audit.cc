#include "graphlease/testing/internal/audit.h"

#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/core/lease/enforcement.h"
#include "src/core/lease/watch.h"
#include "src/core/runtime/holder.h"

namespace graphlease::internal {
namespace {

struct Audit {
  std::unique_ptr<Audit> outer;
  std::unique_ptr<Watch> watch;
  // Open before it began, or reported by an inner audit.
  std::set<std::weak_ptr<Holder>, std::owner_less<>> excused;
  std::vector<Violation> violations;
};

constinit std::mutex audit_mutex;
// Owning. A pointer, so that no destructor runs when a test calls exit().
constinit Audit* innermost = nullptr;

void NoteViolation(const Violation& violation) {
  const std::lock_guard lock(audit_mutex);
  if (innermost != nullptr) innermost->violations.push_back(violation);
}

std::unique_ptr<Watch> WatchOrWarn() {
  absl::StatusOr<std::unique_ptr<Watch>> watch = Watch::Start();
  if (watch.ok()) return *std::move(watch);
  Warn(absl::StrCat(
      "the listener cannot see streams destroyed by code without the destroy "
      "guard: ",
      watch.status().message()));
  return nullptr;
}

}  // namespace

void BeginAudit(bool watch) {
  auto audit = std::make_unique<Audit>();
  for (const auto& holder : OpenHolders()) audit->excused.insert(holder);
  // Only GoogleTest's thread changes `innermost`, so it may read it unlocked.
  if (watch && innermost == nullptr) audit->watch = WatchOrWarn();
  const std::lock_guard lock(audit_mutex);
  audit->outer.reset(innermost);
  innermost = audit.release();
  SetViolationObserver(NoteViolation);
}

std::vector<std::string> EndAudit() {
  std::unique_ptr<Audit> audit;
  {
    const std::lock_guard lock(audit_mutex);
    if (innermost == nullptr) return {};
    audit.reset(innermost);
    innermost = audit->outer.release();
    if (innermost == nullptr) SetViolationObserver(nullptr);
  }
  std::vector<std::string> findings;
  for (Violation& violation : audit->violations) {
    findings.push_back(std::move(violation.message));
  }
  for (const auto& holder : OpenHolders()) {
    if (audit->excused.contains(holder)) continue;
    findings.push_back(absl::StrCat(
        holder->name(),
        " was left open. End it here, or make it in SetUpTestSuite() or an "
        "Environment if it must outlive a test"));
    for (Audit* outer = innermost; outer != nullptr;
         outer = outer->outer.get()) {
      outer->excused.insert(holder);
    }
  }
  return findings;
}

std::vector<Violation> TakeAuditedViolations() {
  const std::lock_guard lock(audit_mutex);
  if (innermost == nullptr) return {};
  return std::exchange(innermost->violations, {});
}

}  // namespace graphlease::internal
