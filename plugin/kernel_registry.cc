#include "plugin/kernel_registry.h"

#include "absl/status/status.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {

absl::Status AddKernel(OrtKernelRegistry* registry, const char* provider_name,
                       const KernelForm& form, OrtKernelCreateFunc create,
                       void* state) {
  const OrtEpApi& api = EpApi();
  OrtKernelDefBuilder* builder = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(api.CreateKernelDefBuilder(&builder)));
  const OrtPtr<OrtKernelDefBuilder> owned_builder(builder,
                                                  api.ReleaseKernelDefBuilder);
  GL_RETURN_IF_ERROR(
      FromOrt(api.KernelDefBuilder_SetOperatorType(builder, form.op_type)));
  GL_RETURN_IF_ERROR(FromOrt(api.KernelDefBuilder_SetDomain(builder, "")));
  GL_RETURN_IF_ERROR(FromOrt(api.KernelDefBuilder_SetSinceVersion(
      builder, form.first_opset, form.last_opset)));
  GL_RETURN_IF_ERROR(FromOrt(
      api.KernelDefBuilder_SetExecutionProvider(builder, provider_name)));
  for (int i = 0; i < form.host_inputs; ++i)
    GL_RETURN_IF_ERROR(FromOrt(
        api.KernelDefBuilder_SetInputMemType(builder, i, OrtMemTypeCPUInput)));
  for (int i = 0; i < form.host_outputs; ++i)
    GL_RETURN_IF_ERROR(FromOrt(api.KernelDefBuilder_SetOutputMemType(
        builder, i, OrtMemTypeCPUOutput)));
  OrtKernelDef* definition = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(api.KernelDefBuilder_Build(builder, &definition)));
  const OrtPtr<OrtKernelDef> owned_definition(definition, api.ReleaseKernelDef);
  return FromOrt(
      api.KernelRegistry_AddKernel(registry, definition, create, state));
}

}  // namespace graphlease::plugin
