#include "src/executor/plan_cache.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/kernels/cudnn/engine_cache.h"

namespace graphlease::executor {
namespace {

// Shared by all caches, because one runner serves several.
std::atomic<int64_t> next_plan_id = 0;

// A plan may take several times as long to make as to run, so several must be
// under way at once.
constexpr int kPlansAhead = 10;

bool HasConditional(const model::Plan& plan) {
  return std::ranges::any_of(plan.steps, [](const model::Step& step) {
    return std::holds_alternative<Conditional>(step.operation);
  });
}

}  // namespace

PlanCache::PlanCache(model::Planner planner,
                     std::unique_ptr<WeightStore> weights, size_t max_plans,
                     const KernelSetup& setup, size_t max_threads)
    : planner_(std::move(planner)),
      setup_(setup),
      weights_(std::move(weights)),
      folder_(planner_, weights_.get(), setup),
      engines_(setup.extents_vary
                   ? std::make_shared<kernels::cudnn::EngineCache>()
                   : nullptr),
      max_threads_(max_threads),
      background_([this](PlanKeyView key) { return MakeAhead(key); },
                  max_threads),
      table_(max_plans) {}

void PlanCache::Follow(PlanCache& first) { first.followers_.push_back(this); }

absl::StatusOr<std::shared_ptr<const LoadedPlan>> PlanCache::Get(
    std::span<const model::PlanInput> inputs) {
  return FindOrLoad(inputs, /*pin=*/false);
}

absl::StatusOr<std::shared_ptr<const LoadedPlan>> PlanCache::Pin(
    std::span<const model::PlanInput> inputs) {
  return FindOrLoad(inputs, /*pin=*/true);
}

PlanCacheStats PlanCache::stats() const {
  const std::lock_guard lock(mutex_);
  return {plans_made_, plans_made_ahead_, table_.size(),
          weights_ ? weights_->bytes() : 0};
}

absl::StatusOr<std::shared_ptr<const LoadedPlan>> PlanCache::FindOrLoad(
    std::span<const model::PlanInput> inputs, bool pin) {
  model::DerivedInputs derived;
  GL_ASSIGN_OR_RETURN(inputs, planner_.Derive(inputs, derived));
  const PlanKeyBuffer key = KeyOf(inputs, planner_.key_inputs());
  {
    const std::lock_guard lock(mutex_);
    LearnFrom(key);
    if (PlanTable::Plan found = table_.Use(key, pin)) return found;
  }
  if (!pin) AlertFollowers(key);
  std::optional<PlanAhead> made = background_.Take(key);
  const bool made_ahead = made.has_value();
  if (!made_ahead) {
    GL_ASSIGN_OR_RETURN(made, Make(inputs));
  }
  std::optional<Growth> growth;
  if (!pin) {
    const std::lock_guard lock(growth_mutex_);
    growth = growth_.Note(key, made->plan.outputs);
  }
  if (growth) OrderNext(key, *growth);
  PlanTable::Plan loaded =
      made_ahead ? bin_->NewPlan() : std::make_shared<LoadedPlan>();
  GL_RETURN_IF_ERROR(Load(*std::move(made), *loaded));

  // Freed once the lock is gone.
  PlanTable::Plan outgrown;
  PlanTable::Plan evicted;
  const std::lock_guard lock(mutex_);
  // Another thread may have been quicker.
  if (PlanTable::Plan found = table_.Use(key, pin)) return found;
  ++plans_made_;
  if (made_ahead) ++plans_made_ahead_;
  if (growth) outgrown = table_.DropIfOnTrial(growth->outgrown);
  evicted = table_.Add(key, loaded, pin);
  return loaded;
}

absl::StatusOr<PlanAhead> PlanCache::Make(
    std::span<const model::PlanInput> inputs) const {
  const auto choose = [this](const model::Plan& plan) {
    return PlanKernels::Choose(plan, setup_.card,
                               {.allow_tf32 = planner_.options().use_tf32,
                                .allow_cudnn = setup_.allow_cudnn});
  };
  PlanAhead made;
  absl::Status status = [&]() -> absl::Status {
    GL_ASSIGN_OR_RETURN(made.plan, planner_.MakePlanOfDerived(inputs));
    if (made.plan.scratch_bytes > setup_.max_conditional_scratch_bytes &&
        HasConditional(made.plan)) {
      return absl::AbortedError(absl::StrCat("one plan would need ",
                                             made.plan.scratch_bytes,
                                             " bytes of scratch"));
    }
    GL_ASSIGN_OR_RETURN(made.kernels, choose(made.plan));
    return absl::OkStatus();
  }();
  if (status.ok()) return made;
  // A step that no kernel takes may be in a body that never runs.
  if (!absl::IsAborted(status) && !HasConditional(made.plan)) return status;
  // It is kept like any plan, so that these shapes are not tried at each run.
  made.plan = {.why_stepwise = std::string(status.message())};
  GL_ASSIGN_OR_RETURN(made.kernels, choose(made.plan));
  return made;
}

absl::Status PlanCache::Load(PlanAhead made, LoadedPlan& loaded) {
  loaded.plan = std::move(made.plan);
  loaded.weights = std::move(made.weights);
  loaded.id = next_plan_id++;
  loaded.kernels = std::move(made.kernels);
  loaded.cudnn_plans.Share(engines_);
  const model::Graph& graph = planner_.graph();
  for (const int i : planner_.summed_inputs()) {
    SummedInput& summed = loaded.summed_inputs.emplace_back(
        i, graph.values[graph.inputs[i]].type.value());
    for (const model::Buffer& buffer : loaded.plan.buffers) {
      if (buffer.kind == model::BufferKind::kInput && buffer.index == i)
        summed.bytes = buffer.bytes;
    }
  }
  if (weights_ == nullptr) return absl::OkStatus();
  loaded.weights.resize(loaded.plan.weights.size());
  GL_RETURN_IF_ERROR(folder_.Load(loaded.plan.weights, loaded.weights));
  return weights_->Load(loaded.plan.weights, loaded.weights);
}

absl::StatusOr<PlanAhead> PlanCache::MakeAhead(PlanKeyView key) const {
  bin_->Empty();
  GL_ASSIGN_OR_RETURN(PlanAhead made, Make(InputsOf(key)));
  if (weights_) made.weights = weights_->Find(made.plan.weights);
  return made;
}

void PlanCache::OrderNext(PlanKeyView key, const Growth& growth) {
  std::vector<PlanKey> keys;
  PlanKey next(key.begin(), key.end());
  for (int i = 0; i < kPlansAhead; ++i) {
    growth.Advance(next);
    keys.push_back(next);
  }
  background_.Order(keys);
}

void PlanCache::AlertFollowers(PlanKeyView key) {
  // Each that takes an order keeps a thread, so only the earliest may.
  for (PlanCache* const follower : followers_ | std::views::take(max_threads_))
    follower->OrderAlongWith(key);
}

void PlanCache::OrderAlongWith(PlanKeyView first) {
  std::unique_lock lock(mutex_);
  first_key_.assign(first.begin(), first.end());
  first_thread_ = std::this_thread::get_id();
  const std::optional<PlanKey> key = forecast_.Guess(first);
  if (!key.has_value() || table_.Has(*key)) return;
  lock.unlock();
  background_.Order({&*key, 1});
}

void PlanCache::LearnFrom(PlanKeyView key) {
  if (first_thread_ != std::this_thread::get_id()) return;
  first_thread_ = {};
  forecast_.Note(first_key_, key);
}

}  // namespace graphlease::executor
