// How a family lists its kernels for a step, and picks one.
//
// Each step has a function `Choose(const Target&, const Step&)`, which checks
// the step and returns FirstThatApplies() of its list. Unless a family says
// otherwise, it takes any strides and any alignment to the element size. An
// output may be the very same view as an input that is read at the same index,
// and may not overlap inputs otherwise.

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_CANDIDATE_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_CANDIDATE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/kernels/launch/frame.h"
#include "src/kernels/launch/target.h"

namespace graphlease::kernels {

// Queues a step's work. It refers to the step, which must outlive it.
using Launcher = std::function<absl::Status(Frame&)>;

// A candidate's answer: a launcher, or else the reason why it has none.
struct Offer {
  Launcher launch;
  const char* variant = "";  // For KernelName.
  const char* reason = "";
};

// Users read `reason` if the step ends on a slow kernel, so it stands alone. A
// shortcut gives none if the next candidate takes all that it does.
inline Offer Decline(const char* reason = "") { return {.reason = reason}; }

// The offer of a kernel that takes every step.
template <auto kLaunch, typename Step>
Offer Always(const Target& /*target*/, const Step& step) {
  return {[&step](Frame& frame) { return kLaunch(frame, step); }};
}

enum class Tier : uint8_t {
  kTuned,
  // Its launcher may return kUnimplemented before it has written anything. The
  // step then goes to the candidates after it.
  kLibrary,
  // Right for everything and slow. Reports mark the steps that fall to it.
  kGeneral,
};

template <typename Step>
struct Candidate {
  const char* name;
  // Sees only steps that have passed their checks, with an output that is not
  // empty. It calls no CUDA, and may run on any thread.
  Offer (*offer)(const Target&, const Step&);
  Tier tier = Tier::kTuned;
};

struct Choice {
  KernelName kernel;
  Launcher launch;
};

// Adds `reason` to a list of them, unless it is there.
void AddReason(std::string_view reason, std::string& reasons);

// `candidates` must be static. `reasons` are those of earlier ones.
template <typename Step>
absl::StatusOr<Choice> FirstThatApplies(
    std::span<const Candidate<std::type_identity_t<Step>>> candidates,
    const Target& target, const Step& step, std::string reasons = "") {
  if (step.out.count() == 0)
    return Choice{{"none"}, [](Frame&) { return absl::OkStatus(); }};
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Candidate<Step>& candidate = candidates[i];
    Offer offer = candidate.offer(target, step);
    if (!offer.launch) {
      AddReason(offer.reason, reasons);
      continue;
    }
    Choice choice = {{candidate.name, offer.variant}, std::move(offer.launch)};
    if (candidate.tier == Tier::kGeneral) choice.kernel.slow_reason = reasons;
    if (candidate.tier != Tier::kLibrary) return choice;
    choice.kernel.is_library = true;
    choice.launch = [&step, library = std::move(choice.launch), reasons,
                     rest = candidates.subspan(i + 1)](Frame& frame) {
      absl::Status status = library(frame);
      if (!absl::IsUnimplemented(status)) return status;
      std::string all = reasons;
      AddReason({status.message().data(), status.message().size()}, all);
      absl::StatusOr<Choice> next = FirstThatApplies(rest, frame, step, all);
      if (!next.ok()) return next.status();
      frame.substitute = next->kernel;
      return next->launch(frame);
    };
    return choice;
  }
  return absl::InvalidArgumentError("no kernel takes it: " + reasons);
}

// Chooses and launches at once, for a step that is in no plan.
template <typename Step>
absl::Status Launch(Frame& frame, const Step& step) {
  GL_ASSIGN_OR_RETURN(const Choice choice, Choose(frame, step));
  return choice.launch(frame);
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_CANDIDATE_H_
