#include "src/executor/ahead/growth_tracker.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

namespace graphlease::executor {
namespace {

constexpr size_t kMaxSequences = 16;

bool IsStepAfter(PlanKeyView before, PlanKeyView step, PlanKeyView after) {
  if (step.size() != after.size()) return false;
  for (size_t i = 0; i < after.size(); ++i) {
    if (std::minus<uint64_t>()(after[i], before[i]) !=
        static_cast<uint64_t>(step[i]))
      return false;
  }
  return true;
}

// Whether nothing shrank from `before` to `after`, and some input grew into the
// shape of one of the earlier `outputs`.
bool Continues(const std::vector<model::PlanInput>& before,
               const std::vector<Dims>& outputs,
               const std::vector<model::PlanInput>& after) {
  bool fed_back = false;
  for (size_t i = 0; i < before.size(); ++i) {
    const Dims& dims = after[i].dims;
    if (before[i].value.size() != after[i].value.size() ||
        !std::ranges::equal(before[i].dims, dims, std::less_equal<>())) {
      return false;
    }
    fed_back = fed_back || (dims != before[i].dims &&
                            std::ranges::find(outputs, dims) != outputs.end());
  }
  return fed_back;
}

}  // namespace

// Host values may be any bits, so the arithmetic on keys wraps.
void Growth::Advance(PlanKey& key) const {
  std::ranges::transform(key, step, key.begin(), std::plus<uint64_t>());
}

std::optional<Growth> GrowthTracker::Note(
    PlanKeyView key, std::span<const model::TensorType> outputs) {
  Run run = {.key = PlanKey(key.begin(), key.end())};
  for (const model::TensorType& output : outputs) {
    if (std::ranges::find(run.outputs, output.dims) == run.outputs.end()) {
      run.outputs.push_back(output.dims);
    }
  }
  auto before = std::ranges::find_if(latest_runs_, [key](const Run& other) {
    return IsStepAfter(other.key, other.step, key);
  });
  if (before == latest_runs_.end()) {
    const std::vector<model::PlanInput> inputs = InputsOf(key);
    before = std::ranges::find_if(latest_runs_, [&](const Run& other) {
      return Continues(InputsOf(other.key), other.outputs, inputs);
    });
  }
  std::optional<Growth> growth;
  if (before != latest_runs_.end()) {
    run.step.resize(key.size());
    std::ranges::transform(key, before->key, run.step.begin(),
                           std::minus<uint64_t>());
    if (run.step == before->step) growth = {std::move(before->key), run.step};
    latest_runs_.erase(before);
  }
  if (latest_runs_.size() == kMaxSequences) latest_runs_.pop_back();
  latest_runs_.push_front(std::move(run));
  return growth;
}

}  // namespace graphlease::executor
