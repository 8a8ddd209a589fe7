#include "plugin/graph/control_flow.h"

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <tuple>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "plugin/graph/empty_scan.h"
#include "plugin/graph/tensor.h"
#include "plugin/kernel_registry.h"
#include "src/base/status_macros.h"
#include "src/model/ir/view.h"
#include "src/model/operators/table.h"

namespace graphlease::plugin {
namespace {

// Opset 8 has batches and lengths, which ONNX Runtime runs for no plugin.
constexpr int kFirstScanOpset = 9;

// Joins what each iteration of a Loop has given.
class LoopHelper : public OrtLoopKernelHelper {
 public:
  explicit LoopHelper(Device* device) : OrtLoopKernelHelper{}, device_(device) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtLoopKernelHelper* self) noexcept {
      delete static_cast<LoopHelper*>(self);
    };
    ConcatOutput = [](OrtLoopKernelHelper* self, void* stream,
                      const OrtValue* const* parts, size_t count, void* output,
                      size_t bytes) noexcept {
      return Guard([&] {
        return static_cast<LoopHelper*>(self)->Join(
            {parts, count}, {static_cast<std::byte*>(output), bytes}, stream);
      });
    };
  }

 private:
  absl::Status Join(std::span<const OrtValue* const> parts,
                    std::span<std::byte> output, void* handle) const {
    const std::shared_ptr<LeasedStream> stream =
        device_->streams().Find(handle);
    for (size_t i = 0; i < parts.size(); ++i) {
      GL_ASSIGN_OR_RETURN(const TensorBytes part, BytesOf(parts[i]));
      if (part.size * parts.size() != output.size())
        return absl::InvalidArgumentError(
            "a Loop's iterations give outputs of different sizes");
      GL_RETURN_IF_ERROR(device_->Copy(output.data() + i * part.size, part.data,
                                       part.size, stream.get()));
    }
    return absl::OkStatus();
  }

  Device* const device_;
};

// Brings the axis that a Scan goes along to the front, and back.
class ScanHelper : public OrtScanKernelHelper {
 public:
  ScanHelper(Device* device, EmptyScan empty)
      : OrtScanKernelHelper{}, device_(device), empty_(std::move(empty)) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtScanKernelHelper* self) noexcept {
      delete static_cast<ScanHelper*>(self);
    };
    Transpose = [](OrtScanKernelHelper* self, const size_t* order, size_t rank,
                   const OrtValue* from, OrtSyncStream* stream,
                   OrtValue* to) noexcept {
      return Guard([&] {
        return static_cast<ScanHelper*>(self)->Permute(
            Dims(order, order + rank), from, to, stream);
      });
    };
  }

  ScanHelper(const ScanHelper&) = delete;
  ScanHelper& operator=(const ScanHelper&) = delete;
  ~ScanHelper() {
    const std::lock_guard lock(mutex);
    std::erase_if(helpers,
                  [this](const auto& entry) { return entry.second == this; });
  }

  // Takes the runs of `kernel` that have no step. ONNX Runtime accepts no Scan
  // kernel but its own, so that one cannot be wrapped.
  void Intercept(OrtKernelImpl* kernel) {
    const std::lock_guard lock(mutex);
    helpers[kernel] = this;
    compute_ = std::exchange(kernel->Compute, Compute);
  }

 private:
  static OrtStatus* Compute(OrtKernelImpl* kernel,
                            OrtKernelContext* context) noexcept {
    std::unique_lock lock(mutex);
    const ScanHelper& helper = *helpers.find(kernel)->second;
    lock.unlock();
    bool is_empty = false;
    OrtStatus* const status = Guard([&]() -> absl::Status {
      GL_ASSIGN_OR_RETURN(is_empty, helper.empty_.Applies(context));
      return is_empty ? helper.empty_.Run(*helper.device_, context)
                      : absl::OkStatus();
    });
    return status != nullptr || is_empty ? status
                                         : helper.compute_(kernel, context);
  }

  absl::Status Permute(const Dims& order, const OrtValue* from, OrtValue* to,
                       OrtSyncStream* stream) const {
    Dims dims;
    GL_ASSIGN_OR_RETURN(const TensorBytes source, BytesAndDimsOf(from, dims));
    GL_ASSIGN_OR_RETURN(const TensorBytes destination, BytesOf(to));
    if (source.size == 0) return absl::OkStatus();
    const size_t element_bytes = source.size / ElementCount(dims);
    using enum DataType;
    const DataType type = element_bytes == 1   ? kUInt8
                          : element_bytes == 2 ? kUInt16
                          : element_bytes == 4 ? kUInt32
                                               : kUInt64;
    return device_->Rearrange(
        {destination.data, destination.size}, {source.data, source.size},
        model::Permute(DenseView(0, type, dims), order),
        device_->streams().Find(
            stream == nullptr ? nullptr : Api().SyncStream_GetHandle(stream)));
  }

  inline static std::mutex mutex;
  inline static std::map<const OrtKernelImpl*, const ScanHelper*> helpers;

  Device* const device_;
  const EmptyScan empty_;
  decltype(OrtKernelImpl::Compute) compute_ = nullptr;
};

OrtStatus* CreateScan(void* device, const OrtKernelInfo* info,
                      OrtKernelImpl** kernel) noexcept {
  return Guard([&]() -> absl::Status {
    GL_ASSIGN_OR_RETURN(EmptyScan empty, EmptyScan::Of(info));
    auto helper = std::make_unique<ScanHelper>(static_cast<Device*>(device),
                                               std::move(empty));
    GL_RETURN_IF_ERROR(
        FromOrt(EpApi().CreateScanKernel(info, helper.get(), kernel)));
    helper.release()->Intercept(*kernel);  // The kernel owns it now.
    return absl::OkStatus();
  });
}

OrtStatus* CreateIf(void* /*device*/, const OrtKernelInfo* info,
                    OrtKernelImpl** kernel) noexcept {
  return EpApi().CreateIfKernel(info, kernel);
}

OrtStatus* CreateLoop(void* device, const OrtKernelInfo* info,
                      OrtKernelImpl** kernel) noexcept {
  return Guard([&] {
    auto helper = std::make_unique<LoopHelper>(static_cast<Device*>(device));
    GL_RETURN_IF_ERROR(
        FromOrt(EpApi().CreateLoopKernel(info, helper.get(), kernel)));
    std::ignore = helper.release();  // The kernel owns it now.
    return absl::OkStatus();
  });
}

}  // namespace

bool IsControlFlow(const model::Node& node) {
  return node.domain.empty() &&
         (node.op_type == "If" || node.op_type == "Loop" ||
          node.op_type == "Scan");
}

absl::Status CheckControlFlow(const OfferedGraph& offered, size_t index) {
  const model::Node& node = offered.graph.nodes[index];
  if ((node.op_type == "Scan" && node.opset < kFirstScanOpset) ||
      node.opset > model::kLatestOpset)
    return absl::UnimplementedError(
        "this control flow is not supported, but nodes inside it may be");
  for (const auto* ids :
       {&node.inputs, &offered.implicit_inputs[index], &node.outputs}) {
    for (const model::ValueId id : *ids) {
      if (id == model::kNoValue || offered.graph.values[id].type.has_value())
        continue;
      return absl::UnimplementedError(
          absl::StrCat("'", offered.graph.values[id].name,
                       "' is not a tensor of a supported type"));
    }
  }
  return absl::OkStatus();
}

absl::Status AddControlFlowKernels(OrtKernelRegistry* registry,
                                   const char* provider_name, Device* device) {
  GL_RETURN_IF_ERROR(AddKernel(
      registry, provider_name,
      {.op_type = "If", .last_opset = model::kLatestOpset, .host_inputs = 1},
      CreateIf, device));
  GL_RETURN_IF_ERROR(AddKernel(registry, provider_name,
                               {.op_type = "Scan",
                                .first_opset = kFirstScanOpset,
                                .last_opset = model::kLatestOpset},
                               CreateScan, device));
  return AddKernel(
      registry, provider_name,
      {.op_type = "Loop", .last_opset = model::kLatestOpset, .host_inputs = 2},
      CreateLoop, device);
}

}  // namespace graphlease::plugin
