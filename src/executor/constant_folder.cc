#include "src/executor/constant_folder.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graphlease/session.h"
#include "graphlease/stream_lease.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/runtime/process.h"
#include "src/executor/loaded_plan.h"
#include "src/executor/plan_runner.h"
#include "src/model/ir/float16_fit.h"

namespace graphlease::executor {
namespace {

constexpr size_t kSmallBytes = size_t{64} << 10;

size_t BytesOf(const model::TensorType& tensor) {
  return ElementCount(tensor.dims) * SizeOf(tensor.type);
}

absl::StatusOr<std::shared_ptr<const LoadedPlan>> PlanOf(
    const model::Graph& fold, WeightStore& store, const KernelSetup& setup) {
  // It runs once, so it may as well be exact.
  GL_ASSIGN_OR_RETURN(const model::Planner planner,
                      model::Planner::Create(fold, {.use_tf32 = false}));
  auto loaded = std::make_shared<LoadedPlan>();
  GL_ASSIGN_OR_RETURN(loaded->plan, planner.MakePlan({}));
  GL_ASSIGN_OR_RETURN(loaded->kernels,
                      PlanKernels::Choose(loaded->plan, setup.card,
                                          {.allow_tf32 = false,
                                           .allow_cudnn = setup.allow_cudnn}));
  loaded->weights.resize(loaded->plan.weights.size());
  // A store of its own, so that the sources are freed with the plan.
  GL_RETURN_IF_ERROR(WeightStore(store.heap(), store.budget())
                         .Load(loaded->plan.weights, loaded->weights));
  return loaded;
}

// Runs on a stream of its own, since the caller's may be under capture. All the
// device memory that it takes counts against the budget, and is freed.
absl::StatusOr<ConstantFolder::Bytes> Compute(const model::Graph& fold,
                                              WeightStore& store,
                                              const KernelSetup& setup) {
  DeviceHeap& heap = *store.heap();
  GL_ASSIGN_OR_RETURN(const auto plan, PlanOf(fold, store, setup));
  const size_t bytes = BytesOf(plan->plan.outputs[0]);
  GL_ASSIGN_OR_RETURN(const WeightStore::Memory result,
                      store.budget()->Allocate(bytes, [&heap](size_t size) {
                        return heap.Allocate(size);
                      }));
  const cuda::ContextScope scope(heap.context());
  GL_RETURN_IF_ERROR(scope.status());
  const cuda::CaptureModeScope relaxed;
  GL_ASSIGN_OR_RETURN(const StreamLease lease,
                      StreamLease::Create({.name = "constant folding"}));
  GL_ASSIGN_OR_RETURN(Arena arena, Arena::Create(lease.token()));
  GL_ASSIGN_OR_RETURN(Session opened,
                      Session::Create(lease.token(), {.arena = &arena}));
  const auto session = std::make_shared<Session>(std::move(opened));
  GL_ASSIGN_OR_RETURN(
      const auto runner,
      PlanRunner::Create(session, std::move(arena), heap, store.budget()));
  Tensors tensors;
  tensors.outputs.emplace_back(result.get(), bytes);
  GL_RETURN_IF_ERROR(runner->Run(plan, tensors, /*graph_id=*/std::nullopt));
  GL_RETURN_IF_ERROR(session->Synchronize());
  GL_RETURN_IF_ERROR(runner->TakeIndexError());
  const auto copy = std::make_shared_for_overwrite<std::byte[]>(bytes);
  GL_RETURN_IF_ERROR(heap.Copy(copy.get(), result.get(), bytes));
  return ConstantFolder::Bytes(copy);
}

// The planner chose float16 before these values were known. A bias may be
// tiny, since it is added to larger values.
absl::Status CheckFitsFloat16(const model::Fold& fold,
                              const std::byte* values) {
  const model::Float16Fit fit =
      model::FitOf(values, static_cast<int64_t>(fold.bytes / sizeof(float)));
  if (fit == model::Float16Fit::kFits ||
      (fit == model::Float16Fit::kTooSmall && fold.is_vector))
    return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat(
      "the constant '", fold.graph.values[fold.graph.outputs[0]].name,
      "' is outside the range of float16. Use precision=bf16"));
}

}  // namespace

absl::Status ConstantFolder::Load(std::span<const model::Weight> weights,
                                  std::span<WeightStore::Memory> loaded) {
  if (planner_.folds().empty()) return absl::OkStatus();
  // A forked child must fail before the lock, which a lost thread may hold.
  GL_RETURN_IF_ERROR(internal::StartProcess());
  const auto is_folded = [this](const model::WeightPart& part) {
    return planner_.folds().contains(part.view.buffer);
  };
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (loaded[i] != nullptr ||
        std::ranges::none_of(weights[i].parts, is_folded))
      continue;
    loaded[i] = store_->Find(weights.subspan(i, 1))[0];
    if (loaded[i] != nullptr) continue;
    model::Weight weight = weights[i];
    std::map<model::ValueId, Bytes> large_results;
    for (model::WeightPart& part : weight.parts) {
      if (!is_folded(part)) continue;
      const model::ValueId id = part.view.buffer;
      const model::Fold& fold = planner_.folds().at(id);
      Bytes& result =
          (fold.bytes <= kSmallBytes ? small_results_ : large_results)[id];
      if (result == nullptr) {
        GL_ASSIGN_OR_RETURN(result, Compute(fold.graph, *store_, setup_));
      }
      if (weight.type == DataType::kFloat16 &&
          part.view.type == DataType::kFloat32)
        GL_RETURN_IF_ERROR(CheckFitsFloat16(fold, result.get()));
      part.data = result;
    }
    GL_RETURN_IF_ERROR(store_->Load({&weight, 1}, loaded.subspan(i, 1)));
  }
  return absl::OkStatus();
}

}  // namespace graphlease::executor
