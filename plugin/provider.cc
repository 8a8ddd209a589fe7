#include "plugin/provider.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "plugin/graph/control_flow.h"
#include "plugin/libraries.h"
#include "plugin/memory/allocator.h"
#include "plugin/memory/memcpy_kernels.h"
#include "plugin/memory/run_uploads.h"
#include "plugin/options/run_options.h"
#include "plugin/options/session_entries.h"
#include "plugin/reports/explanation.h"
#include "plugin/reports/plan_request.h"
#include "plugin/reports/report.h"
#include "plugin/streams/sync_stream.h"
#include "src/base/status_macros.h"
#include "src/kernels/cudnn/library.h"

namespace graphlease::plugin {
namespace {

constexpr char kDynamicOptionPrefix[] = "ep.graphlease.";
constexpr char kWriteReport[] = "ep.graphlease.write_report";
// For `graphlease explain` alone.
constexpr char kWriteExplanation[] = "ep.graphlease.internal.explanation";
constexpr char kPlanRequest[] = "ep.graphlease.internal.plan";

void WarnIfCudnnIsMissing(const OrtLogger* logger) {
  const absl::Status failure = kernels::cudnn::TakeLoadFailure();
  if (failure.ok()) return;
  Log(logger, ORT_LOGGING_LEVEL_WARNING,
      absl::StrCat(failure.message(),
                   ". Convolutions run on graphlease's own kernels, which can "
                   "be slower: install cuDNN 9, or set option 'enable_cudnn' "
                   "to 0"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Provider>> Provider::Create(
    const char* name, std::shared_ptr<Device> device,
    const OrtSessionOptions* session_options, Loggers loggers) {
  GL_ASSIGN_OR_RETURN(Options options, ReadOptions(name, session_options));
  const int ordinal = device->info().ordinal;
  if (options.device_id.value_or(ordinal) != ordinal) {
    return absl::InvalidArgumentError(absl::StrCat(
        "option 'device_id' is ", *options.device_id,
        ", and the session was given device ", ordinal,
        ": select the device whose metadata has that 'device_id'"));
  }
  if (!options.device_id)
    GL_RETURN_IF_ERROR(DeclareDevice(name, ordinal, session_options));
  options.device_id = ordinal;
  if (!options.ignored.empty()) {
    Log(loggers.session, ORT_LOGGING_LEVEL_WARNING,
        absl::StrCat("these options of the CUDA provider have no effect on ",
                     kProviderName, ": ",
                     absl::StrJoin(options.ignored, ", ")));
  }
  OrtKernelRegistry* registry = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(EpApi().CreateKernelRegistry(&registry)));
  OrtPtr<OrtKernelRegistry> kernels(registry, EpApi().ReleaseKernelRegistry);
  GL_RETURN_IF_ERROR(AddMemcpyKernels(registry, name, device.get()));
  GL_RETURN_IF_ERROR(AddControlFlowKernels(registry, name, device.get()));
  GL_ASSIGN_OR_RETURN(auto supplied, SuppliedInitializers::Of(session_options));
  std::unique_ptr<Provider> provider(new Provider(
      name, device, options, std::move(supplied), std::move(kernels), loggers));
  if (!device->info().plan_only) {
    RequestSessionLibraries(options);
    GL_ASSIGN_OR_RETURN(
        provider->pool_,
        StreamPool::Create(device.get(), options, provider->budget_));
  }
  GL_ASSIGN_OR_RETURN(provider->hardware_, HardwareOf(*device, options));
  return provider;
}

Provider::Provider(const char* name, std::shared_ptr<Device> device,
                   Options options, SuppliedInitializers supplied,
                   OrtPtr<OrtKernelRegistry> kernels, Loggers loggers)
    : OrtEp{},
      name_(name),
      device_(std::move(device)),
      options_(std::move(options)),
      loggers_(loggers),
      budget_(std::make_shared<executor::MemoryBudget>(
          options_.gpu_mem_limit.bytes, "option 'gpu_mem_limit'",
          device_->budget())),
      kernels_(std::move(kernels)),
      supplied_(std::move(supplied)),
      partitioner_(name, &supplied_, loggers.session),
      preparation_(options_.prepare_shapes, loggers.session) {
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp* self) noexcept {
    return static_cast<const Provider*>(self)->name_;
  };
  SetDynamicOptions = [](OrtEp* self, const char* const* keys,
                         const char* const* values, size_t count) noexcept {
    return Guard([&] {
      for (size_t i = 0; i < count; ++i) {
        GL_RETURN_IF_ERROR(Of(self).SetDynamicOption(keys[i], values[i]));
      }
      return absl::OkStatus();
    });
  };
  CreateAllocator = [](OrtEp* self, const OrtMemoryInfo*,
                       OrtAllocator** allocator) noexcept {
    return Guard([&] {
      const Provider& provider = Of(self);
      *allocator = new Allocator(provider.device_, provider.budget_,
                                 provider.loggers_.process);
      return absl::OkStatus();
    });
  };
  SetBuildCallbacks();
  SetRunCallbacks();
}

void Provider::SetBuildCallbacks() {
  GetCapability = [](OrtEp* self, const OrtGraph* graph,
                     OrtEpGraphSupportInfo* claims) noexcept {
    return Guard([&]() -> absl::Status {
      if (Of(self).pool_ != nullptr) {
        GL_RETURN_IF_ERROR(RequestGraphLibraries(graph, Of(self).options_));
      }
      Of(self).preparation_.NoteGraph(graph);
      Of(self).preparation_.PrepareBodies(Of(self).subgraphs_);
      return Of(self).partitioner_.Claim(graph, claims);
    });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs,
               const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** compute_infos,
               OrtNode** /*context_nodes*/) noexcept {
    return Guard([&] {
      for (size_t i = 0; i < count; ++i) {
        GL_RETURN_IF_ERROR(
            Of(self).AddSubgraph(graphs[i], fused_nodes[i], &compute_infos[i]));
      }
      return Of(self).preparation_.Prepare(Of(self).subgraphs_);
    });
  };
  // No wait comes before this call, so subgraphs end with the provider.
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, size_t) noexcept {
  };
  GetKernelRegistry =
      [](OrtEp* self,
         const OrtKernelRegistry** kernels) noexcept -> OrtStatus* {
    *kernels = Of(self).kernels_.get();
    return nullptr;
  };
}

void Provider::SetRunCallbacks() {
  IsConcurrentRunSupported = [](OrtEp*, bool* result) noexcept -> OrtStatus* {
    *result = true;
    return nullptr;
  };
  OnRunStart = [](OrtEp* self, const OrtRunOptions* run_options) noexcept {
    return Guard([&]() -> absl::Status {
      GL_ASSIGN_OR_RETURN(const RunOptions options,
                          ReadRunOptions(run_options));
      StreamPool* pool = Of(self).pool_.get();
      if (pool == nullptr) return absl::OkStatus();
      GL_RETURN_IF_ERROR(pool->BeginRun(options));
      BeginRunUploads();
      return absl::OkStatus();
    });
  };
  if (device_->info().plan_only) return;
  CreateSyncStreamForDevice = [](OrtEp* self, const OrtMemoryDevice*,
                                 OrtSyncStreamImpl** stream) noexcept {
    return Guard([&]() -> absl::Status {
      GL_ASSIGN_OR_RETURN(auto lent, Of(self).pool_->LendStream());
      *stream = NewSyncStream(std::move(lent));
      return absl::OkStatus();
    });
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool /*wait*/) noexcept {
    return Guard([&] { return Of(self).EndRun(); });
  };
  Sync = [](OrtEp* self) noexcept {
    return Guard([&] { return Of(self).Synchronize(); });
  };
}

absl::Status Provider::EndRun() {
  EndRunUploads();
  WarnIfCudnnIsMissing(loggers_.session);
  absl::Status status = pool_->EndRun();
  budget_->ReclaimAfterRefusal();
  return status;
}

// Serves IOBinding's SynchronizeInputs() too, whose inputs may come from any
// stream.
absl::Status Provider::Synchronize() {
  // First, because only the session can name the node or kernel at fault.
  absl::Status status = pool_->FinishAll();
  status.Update(device_->Synchronize());
  return status;
}

absl::Status Provider::AddSubgraph(const OrtGraph* graph,
                                   const OrtNode* fused_node,
                                   OrtNodeComputeInfo** compute_info) {
  GL_ASSIGN_OR_RETURN(
      std::unique_ptr<Subgraph> subgraph,
      Subgraph::Create(graph, fused_node, supplied_,
                       partitioner_.device_conditions(), options_,
                       device_.get(), budget_, pool_.get(), hardware_));
  subgraph->NoteModelInputs(partitioner_.model_inputs());
  subgraphs_.push_back(std::move(subgraph));
  if (subgraphs_.size() > 1) subgraphs_.back()->Follow(*subgraphs_.front());
  *compute_info = subgraphs_.back().get();
  return absl::OkStatus();
}

absl::Status Provider::SetDynamicOption(const char* key, const char* value) {
  // Every provider of the session is given every key.
  if (!std::string_view(key).starts_with(kDynamicOptionPrefix)) {
    return absl::OkStatus();
  }
  if (std::string_view(key) == kWriteExplanation) {
    return WriteExplanation(subgraphs_, partitioner_.left_out(), value);
  }
  if (std::string_view(key) == kPlanRequest && pool_ == nullptr) {
    return AnswerPlanRequest(subgraphs_, value);
  }
  if (std::string_view(key) != kWriteReport) {
    return absl::InvalidArgumentError(absl::StrCat(
        "there is no dynamic option '", key, "', only '", kWriteReport, "'"));
  }
  Report report;
  report.device = device_->info().name;
  report.options = FormatOptions(options_);
  report.device_allocations = device_->allocations();
  report.device_bytes = budget_->used_bytes();
  report.left_out = partitioner_.left_out();
  if (pool_ != nullptr) {
    report.lease = pool_->lease();
    report.streams = pool_->size();
    report.counters = pool_->stats();
  }
  for (const std::unique_ptr<Subgraph>& subgraph : subgraphs_) {
    report.subgraphs.push_back(subgraph->Report());
  }
  return WriteReport(report, value);
}

}  // namespace graphlease::plugin
