#include "plugin/provider.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "plugin/memcpy_kernels.h"
#include "plugin/report.h"
#include "plugin/sync_stream.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

constexpr char kDynamicOptionPrefix[] = "ep.graphlease.";
constexpr char kWriteReport[] = "ep.graphlease.write_report";

// ONNX Runtime hands provider options over as entries of the session.
absl::StatusOr<Options> ReadOptions(const OrtSessionOptions* session_options) {
  OrtKeyValuePairs* entries = nullptr;
  GL_RETURN_IF_ERROR(
      FromOrt(Api().GetSessionOptionsConfigEntries(session_options, &entries)));
  const OrtPtr<OrtKeyValuePairs> owned(entries, Api().ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  Api().GetKeyValuePairs(entries, &keys, &values, &count);
  const std::string prefix =
      absl::StrCat("ep.", absl::AsciiStrToLower(kProviderName), ".");
  OptionTexts texts;
  for (size_t i = 0; i < count; ++i) {
    const std::string key = keys[i];
    if (key.starts_with(prefix)) texts[key.substr(prefix.size())] = values[i];
  }
  return ParseOptions(texts);
}

// Shapes key the graphs, so of the CUDA provider's graph ids only -1 matters.
absl::StatusOr<bool> MayUseGraphs(const OrtRunOptions* run_options) {
  const char* text = run_options == nullptr
                         ? nullptr
                         : Api().GetRunConfigEntry(run_options, "gpu_graph_id");
  int64_t id = 0;
  if (text != nullptr && !absl::SimpleAtoi(text, &id)) {
    return absl::InvalidArgumentError(
        absl::StrCat("run option 'gpu_graph_id' cannot be '", text,
                     "': give a whole number, or -1 for no graph"));
  }
  return id != -1;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Provider>> Provider::Create(
    std::shared_ptr<Device> device, const OrtSessionOptions* session_options,
    const OrtLogger* logger) {
  GL_ASSIGN_OR_RETURN(Options options, ReadOptions(session_options));
  const int ordinal = device->info().ordinal;
  if (options.device_id.value_or(ordinal) != ordinal) {
    return absl::InvalidArgumentError(absl::StrCat(
        "option 'device_id' is ", *options.device_id,
        ", and the session was given device ", ordinal,
        ": select the device whose metadata has that 'device_id'"));
  }
  options.device_id = ordinal;
  GL_ASSIGN_OR_RETURN(auto kernels, MakeMemcpyKernels(device.get()));
  std::unique_ptr<Provider> provider(
      new Provider(device, options, std::move(kernels), logger));
  if (!device->info().plan_only) {
    GL_ASSIGN_OR_RETURN(provider->lanes_, Lanes::Create(device.get(), options));
    provider->SetRunCallbacks();
  }
  return provider;
}

Provider::Provider(std::shared_ptr<Device> device, Options options,
                   OrtPtr<OrtKernelRegistry> kernels, const OrtLogger* logger)
    : OrtEp{},
      device_(std::move(device)),
      options_(std::move(options)),
      kernels_(std::move(kernels)),
      partitioner_(logger) {
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  SetDynamicOptions = [](OrtEp* self, const char* const* keys,
                         const char* const* values, size_t count) noexcept {
    return Guard([&] {
      for (size_t i = 0; i < count; ++i) {
        GL_RETURN_IF_ERROR(Of(self).SetDynamicOption(keys[i], values[i]));
      }
      return absl::OkStatus();
    });
  };
  SetBuildCallbacks();
}

void Provider::SetBuildCallbacks() {
  GetCapability = [](OrtEp* self, const OrtGraph* graph,
                     OrtEpGraphSupportInfo* claims) noexcept {
    return Guard([&] { return Of(self).partitioner_.Claim(graph, claims); });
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
      return absl::OkStatus();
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
  // Runs share a stream, so they could not overlap anyway. One at a time, each
  // has its own run options and its own errors.
  IsConcurrentRunSupported = [](OrtEp*, bool* result) noexcept -> OrtStatus* {
    *result = false;
    return nullptr;
  };
  CreateSyncStreamForDevice = [](OrtEp* self, const OrtMemoryDevice*,
                                 OrtSyncStreamImpl** stream) noexcept {
    return Guard([&] {
      *stream = NewSyncStream(Of(self).lanes_->own_stream());
      return absl::OkStatus();
    });
  };
  OnRunStart = [](OrtEp* self, const OrtRunOptions* run_options) noexcept {
    return Guard([&]() -> absl::Status {
      GL_ASSIGN_OR_RETURN(const bool may_use_graphs, MayUseGraphs(run_options));
      return Of(self).lanes_->BeginRun(may_use_graphs);
    });
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool wait) noexcept {
    return Guard(
        [&] { return wait ? Of(self).lanes_->FinishRun() : absl::OkStatus(); });
  };
  Sync = [](OrtEp* self) noexcept {
    return Guard([&] { return Of(self).lanes_->FinishAll(); });
  };
}

absl::Status Provider::AddSubgraph(const OrtGraph* graph,
                                   const OrtNode* fused_node,
                                   OrtNodeComputeInfo** compute_info) {
  GL_ASSIGN_OR_RETURN(std::unique_ptr<Subgraph> subgraph,
                      Subgraph::Create(graph, fused_node, options_,
                                       device_.get(), lanes_.get()));
  subgraphs_.push_back(std::move(subgraph));
  *compute_info = subgraphs_.back().get();
  return absl::OkStatus();
}

absl::Status Provider::SetDynamicOption(const char* key, const char* value) {
  // Every provider of the session is given every key.
  if (!std::string_view(key).starts_with(kDynamicOptionPrefix)) {
    return absl::OkStatus();
  }
  if (std::string_view(key) != kWriteReport) {
    return absl::InvalidArgumentError(absl::StrCat(
        "there is no dynamic option '", key, "', only '", kWriteReport, "'"));
  }
  Report report;
  report.device = device_->info().name;
  report.options = FormatOptions(options_);
  report.device_allocations = device_->allocations();
  report.left_out = partitioner_.left_out();
  if (lanes_ != nullptr) {
    report.lease = lanes_->own_stream()->kind();
    report.counters = lanes_->stats();
  }
  for (const std::unique_ptr<Subgraph>& subgraph : subgraphs_) {
    report.subgraphs.push_back(subgraph->Report());
  }
  return WriteReport(report, value);
}

}  // namespace graphlease::plugin
