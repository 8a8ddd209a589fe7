// Computes on the device the constants that the planner has folded.

#ifndef GRAPHLEASE_SRC_EXECUTOR_CONSTANT_FOLDER_H_
#define GRAPHLEASE_SRC_EXECUTOR_CONSTANT_FOLDER_H_

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "absl/status/status.h"
#include "src/executor/plan_kernels.h"
#include "src/executor/weight_store.h"
#include "src/model/planner.h"

namespace graphlease::executor {

// A result passes through the host, where it is laid out as any other weight.
// So the device keeps neither the packed form nor a second layout, and the host
// holds one large result at a time. Thread-safe.
class ConstantFolder {
 public:
  using Bytes = std::shared_ptr<const std::byte[]>;

  // `planner` and `store` must outlive it. Load() needs a store.
  ConstantFolder(const model::Planner& planner, WeightStore* store,
                 const KernelSetup& setup)
      : planner_(planner), store_(store), setup_(setup) {}

  // As WeightStore::Load(), for those weights that have a folded part.
  absl::Status Load(std::span<const model::Weight> weights,
                    std::span<WeightStore::Memory> loaded);

 private:
  const model::Planner& planner_;
  WeightStore* const store_;
  const KernelSetup setup_;
  std::mutex mutex_;
  // Such as a bias, which may be part of a weight that each plan has anew.
  std::map<model::ValueId, Bytes> small_results_;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_CONSTANT_FOLDER_H_
