// One of cuDNN's engines, set up for one problem.

#ifndef GRAPHLEASE_SRC_KERNELS_CUDNN_PLAN_H_
#define GRAPHLEASE_SRC_KERNELS_CUDNN_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "src/kernels/cudnn/abi.h"
#include "src/kernels/cudnn/descriptor.h"
#include "src/kernels/cudnn/engine.h"
#include "src/kernels/cudnn/problem.h"

namespace graphlease::kernels::cudnn {

class Plan {
 public:
  // Takes the first engine in the order of cuDNN's heuristics that is exact
  // enough, repeatable and already compiled. It runs nothing, so a capture may
  // be under way. Null if there is no such engine.
  static std::unique_ptr<Plan> Make(const Api& api, void* handle,
                                    const Problem& problem);
  // Null if that engine does not take the problem.
  static std::unique_ptr<Plan> Make(const Api& api, void* handle,
                                    const Problem& problem,
                                    const Engine& engine);

  explicit Plan(const Api& api) : api_(api) {}
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan();

  size_t workspace_bytes() const { return workspace_bytes_; }
  // Empty if cuDNN does not tell.
  std::optional<Engine> ReadEngine();

  // On the stream of `handle`, which may be another one of the same device.
  absl::Status Launch(void* handle, const Addresses& addresses,
                      void* workspace) const;

 private:
  Descriptor& Add(Kind kind) { return descriptors_.emplace_back(api_, kind); }
  const Descriptor& AddTensor(const Problem& problem, int64_t id,
                              const Dims& dims);
  const Descriptor& AddConvolution(const Problem& problem,
                                   const Descriptor& result);
  const Descriptor& AddPointwise(PointwiseMode mode, const Descriptor& x,
                                 const Descriptor* term, const Descriptor& y);
  const Descriptor& AddGraph(void* handle, const Problem& problem);
  bool ChooseEngine(void* handle, const Problem& problem,
                    const Descriptor& graph, HeuristicsMode mode);
  // Takes `config` if it makes an execution plan.
  bool TryConfig(void* handle, const Problem& problem, Descriptor& config);

  const Api& api_;
  // Each may refer to those before it. The last two are the engine's
  // configuration and the execution plan.
  std::deque<Descriptor> descriptors_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace graphlease::kernels::cudnn

#endif  // GRAPHLEASE_SRC_KERNELS_CUDNN_PLAN_H_
