#include "plugin/memory/memcpy_kernels.h"

#include "plugin/graph/tensor.h"
#include "plugin/kernel_registry.h"
#include "plugin/memory/data_transfer.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

class MemcpyKernel : public OrtKernelImpl {
 public:
  static OrtStatus* Create(void* device, const OrtKernelInfo* /*info*/,
                           OrtKernelImpl** kernel) noexcept {
    return Guard([&] {
      *kernel = new MemcpyKernel(static_cast<Device*>(device));
      return absl::OkStatus();
    });
  }

 private:
  explicit MemcpyKernel(Device* device) : OrtKernelImpl{}, device_(device) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtKernelImpl* self) noexcept {
      delete static_cast<MemcpyKernel*>(self);
    };
    Compute = [](OrtKernelImpl* self, OrtKernelContext* context) noexcept {
      return Guard(
          [&] { return static_cast<MemcpyKernel*>(self)->Copy(context); });
    };
  }

  absl::Status Copy(OrtKernelContext* context) const {
    const OrtValue* input = nullptr;
    OrtValue* output = nullptr;
    void* stream = nullptr;
    GL_RETURN_IF_ERROR(
        FromOrt(Api().KernelContext_GetInput(context, 0, &input)));
    GL_ASSIGN_OR_RETURN(const Dims dims, DimsOf(input));
    GL_RETURN_IF_ERROR(FromOrt(Api().KernelContext_GetOutput(
        context, 0, dims.data(), dims.size(), &output)));
    GL_RETURN_IF_ERROR(
        FromOrt(Api().KernelContext_GetGPUComputeStream(context, &stream)));
    return CopyTensor(*device_, input, output, stream);
  }

  Device* const device_;
};

}  // namespace

absl::Status AddMemcpyKernels(OrtKernelRegistry* registry,
                              const char* provider_name, Device* device) {
  GL_RETURN_IF_ERROR(AddKernel(registry, provider_name,
                               {.op_type = "MemcpyFromHost", .host_inputs = 1},
                               MemcpyKernel::Create, device));
  return AddKernel(registry, provider_name,
                   {.op_type = "MemcpyToHost", .host_outputs = 1},
                   MemcpyKernel::Create, device);
}

}  // namespace graphlease::plugin
