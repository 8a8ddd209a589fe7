#include "plugin/memory/memcpy_kernels.h"

#include "plugin/graph/tensor.h"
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

absl::Status AddKernel(OrtKernelRegistry* registry, const char* provider_name,
                       bool to_host, Device* device) {
  const OrtEpApi& api = EpApi();
  OrtKernelDefBuilder* builder = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(api.CreateKernelDefBuilder(&builder)));
  const OrtPtr<OrtKernelDefBuilder> owned_builder(builder,
                                                  api.ReleaseKernelDefBuilder);
  GL_RETURN_IF_ERROR(FromOrt(api.KernelDefBuilder_SetOperatorType(
      builder, to_host ? "MemcpyToHost" : "MemcpyFromHost")));
  GL_RETURN_IF_ERROR(FromOrt(api.KernelDefBuilder_SetDomain(builder, "")));
  GL_RETURN_IF_ERROR(
      FromOrt(api.KernelDefBuilder_SetSinceVersion(builder, 1, 1)));
  GL_RETURN_IF_ERROR(FromOrt(
      api.KernelDefBuilder_SetExecutionProvider(builder, provider_name)));
  GL_RETURN_IF_ERROR(FromOrt(to_host ? api.KernelDefBuilder_SetOutputMemType(
                                           builder, 0, OrtMemTypeCPUOutput)
                                     : api.KernelDefBuilder_SetInputMemType(
                                           builder, 0, OrtMemTypeCPUInput)));
  OrtKernelDef* definition = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(api.KernelDefBuilder_Build(builder, &definition)));
  const OrtPtr<OrtKernelDef> owned_definition(definition, api.ReleaseKernelDef);
  return FromOrt(api.KernelRegistry_AddKernel(registry, definition,
                                              MemcpyKernel::Create, device));
}

}  // namespace

absl::StatusOr<OrtPtr<OrtKernelRegistry>> MakeMemcpyKernels(
    const char* provider_name, Device* device) {
  OrtKernelRegistry* registry = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(EpApi().CreateKernelRegistry(&registry)));
  OrtPtr<OrtKernelRegistry> owned(registry, EpApi().ReleaseKernelRegistry);
  GL_RETURN_IF_ERROR(
      AddKernel(registry, provider_name, /*to_host=*/false, device));
  GL_RETURN_IF_ERROR(
      AddKernel(registry, provider_name, /*to_host=*/true, device));
  return owned;
}

}  // namespace graphlease::plugin
