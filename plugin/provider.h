// The execution provider of one ONNX Runtime session.

#ifndef GRAPHLEASE_PLUGIN_PROVIDER_H_
#define GRAPHLEASE_PLUGIN_PROVIDER_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "plugin/device/device.h"
#include "plugin/graph/partitioner.h"
#include "plugin/graph/supplied_initializers.h"
#include "plugin/options/options.h"
#include "plugin/ort_api.h"
#include "plugin/preparation.h"
#include "plugin/streams/stream_pool.h"
#include "plugin/subgraph.h"
#include "src/executor/memory_budget.h"

namespace graphlease::plugin {

struct Loggers {
  const OrtLogger* session = nullptr;
  // For what may outlive the session.
  const OrtLogger* process = nullptr;
};

// It tells ONNX Runtime that it captures no graphs, and records inside Compute
// instead, where shapes, addresses and the stream can be seen.
class Provider : public OrtEp {
 public:
  static absl::StatusOr<std::unique_ptr<Provider>> Create(
      const char* name, std::shared_ptr<Device> device,
      const OrtSessionOptions* session_options, Loggers loggers);

 private:
  Provider(const char* name, std::shared_ptr<Device> device, Options options,
           SuppliedInitializers supplied, OrtPtr<OrtKernelRegistry> kernels,
           Loggers loggers);

  static Provider& Of(OrtEp* self) { return *static_cast<Provider*>(self); }
  void SetBuildCallbacks();
  void SetRunCallbacks();

  absl::Status AddSubgraph(const OrtGraph* graph, const OrtNode* fused_node,
                           OrtNodeComputeInfo** compute_info);
  absl::Status EndRun();
  absl::Status Synchronize();
  absl::Status SetDynamicOption(const char* key, const char* value);

  const char* const name_;
  const std::shared_ptr<Device> device_;
  const Options options_;
  const Loggers loggers_;
  const std::shared_ptr<executor::MemoryBudget> budget_;
  const OrtPtr<OrtKernelRegistry> kernels_;
  Hardware hardware_;
  SuppliedInitializers supplied_;
  Partitioner partitioner_;
  Preparation preparation_;
  std::vector<std::unique_ptr<Subgraph>> subgraphs_;
  // Last, so that work drains before any weight is freed. Null on the plan-only
  // device.
  std::unique_ptr<StreamPool> pool_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_PROVIDER_H_
