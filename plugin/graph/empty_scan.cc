#include "plugin/graph/empty_scan.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "plugin/graph/tensor.h"
#include "plugin/memory/data_transfer.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

std::vector<int64_t> AxesOf(const OrtKernelInfo* info, const char* attribute,
                            size_t count) {
  std::vector<int64_t> axes(count);
  // Fails if it is absent, which means zeros.
  FromOrt(Api().KernelInfoGetAttributeArray_int64(info, attribute, axes.data(),
                                                  &count))
      .IgnoreError();
  return axes;
}

// Null if there is no such axis.
int64_t* ExtentAt(Dims& dims, int64_t axis) {
  if (axis < 0) axis += std::ssize(dims);
  return axis >= 0 && axis < std::ssize(dims) ? &dims[axis] : nullptr;
}

absl::StatusOr<Dims> EmptyShape(const OrtKernelInfo* info, size_t output,
                                int64_t axis) {
  OrtTypeInfo* type = nullptr;
  if (!FromOrt(Api().KernelInfo_GetOutputTypeInfo(info, output, &type)).ok())
    return Dims{0};
  const OrtPtr<OrtTypeInfo> owned(type, Api().ReleaseTypeInfo);
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().CastTypeInfoToTensorInfo(type, &tensor)));
  size_t rank = 0;
  GL_RETURN_IF_ERROR(FromOrt(Api().GetDimensionsCount(tensor, &rank)));
  Dims dims(rank);
  GL_RETURN_IF_ERROR(FromOrt(Api().GetDimensions(tensor, dims.data(), rank)));
  for (int64_t& extent : dims) extent = std::max<int64_t>(extent, 0);
  int64_t* const steps = ExtentAt(dims, axis);
  if (steps == nullptr) return Dims{0};
  *steps = 0;
  return dims;
}

}  // namespace

absl::StatusOr<EmptyScan> EmptyScan::Of(const OrtKernelInfo* info) {
  int64_t scanned = 0;
  size_t inputs = 0;
  size_t outputs = 0;
  GL_RETURN_IF_ERROR(FromOrt(
      Api().KernelInfoGetAttribute_int64(info, "num_scan_inputs", &scanned)));
  GL_RETURN_IF_ERROR(FromOrt(Api().KernelInfo_GetInputCount(info, &inputs)));
  GL_RETURN_IF_ERROR(FromOrt(Api().KernelInfo_GetOutputCount(info, &outputs)));
  EmptyScan scan;
  scan.states_ = inputs - scanned;
  if (scanned < 1 || scan.states_ > std::min(inputs, outputs))
    return absl::InvalidArgumentError(
        "a Scan's num_scan_inputs does not fit it");
  scan.input_axes_ = AxesOf(info, "scan_input_axes", scanned);
  size_t output = scan.states_;
  for (const int64_t axis :
       AxesOf(info, "scan_output_axes", outputs - scan.states_)) {
    GL_ASSIGN_OR_RETURN(scan.scan_outputs_.emplace_back(),
                        EmptyShape(info, output++, axis));
  }
  return scan;
}

absl::StatusOr<bool> EmptyScan::Applies(OrtKernelContext* context) const {
  for (size_t i = 0; i < input_axes_.size(); ++i) {
    const OrtValue* input = nullptr;
    GL_RETURN_IF_ERROR(
        FromOrt(Api().KernelContext_GetInput(context, states_ + i, &input)));
    GL_ASSIGN_OR_RETURN(Dims dims, DimsOf(input));
    const int64_t* const steps = ExtentAt(dims, input_axes_[i]);
    if (steps == nullptr || *steps != 0) return false;
  }
  return true;
}

absl::Status EmptyScan::Run(Device& device, OrtKernelContext* context) const {
  void* stream = nullptr;
  GL_RETURN_IF_ERROR(
      FromOrt(Api().KernelContext_GetGPUComputeStream(context, &stream)));
  OrtValue* output = nullptr;
  const auto allocate = [&](size_t index, const Dims& dims) {
    return FromOrt(Api().KernelContext_GetOutput(context, index, dims.data(),
                                                 dims.size(), &output));
  };
  for (size_t i = 0; i < states_; ++i) {
    const OrtValue* state = nullptr;
    GL_RETURN_IF_ERROR(
        FromOrt(Api().KernelContext_GetInput(context, i, &state)));
    GL_ASSIGN_OR_RETURN(const Dims dims, DimsOf(state));
    GL_RETURN_IF_ERROR(allocate(i, dims));
    if (output != nullptr)
      GL_RETURN_IF_ERROR(CopyTensor(device, state, output, stream));
  }
  for (size_t i = 0; i < scan_outputs_.size(); ++i)
    GL_RETURN_IF_ERROR(allocate(states_ + i, scan_outputs_[i]));
  return absl::OkStatus();
}

}  // namespace graphlease::plugin
