#include "plugin/libraries.h"

#include <cstddef>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "src/base/status_macros.h"
#include "src/core/runtime/library_loader.h"

namespace graphlease::plugin {

void RequestSessionLibraries(const Options& options) {
  internal::RequestLibrary("cublasLt");
  const char* const variable = std::getenv("GRAPHLEASE_VALIDATE");
  bool validates = false;
  // The core refuses a value that is neither true nor false.
  if (variable != nullptr && !absl::SimpleAtob(variable, &validates)) {
    validates = *variable != '\0';
  }
  if (options.validate || validates) internal::RequestLibrary("cupti");
}

absl::Status RequestGraphLibraries(const OrtGraph* graph,
                                   const Options& options) {
  if (!options.enable_cudnn) return absl::OkStatus();
  size_t count = 0;
  GL_RETURN_IF_ERROR(FromOrt(Api().Graph_GetNumNodes(graph, &count)));
  std::vector<const OrtNode*> nodes(count);
  GL_RETURN_IF_ERROR(FromOrt(Api().Graph_GetNodes(graph, nodes.data(), count)));
  for (const OrtNode* node : nodes) {
    const char* op_type = nullptr;
    GL_RETURN_IF_ERROR(FromOrt(Api().Node_GetOperatorType(node, &op_type)));
    // Conv, ConvTranspose, QLinearConv, NhwcConv and their like.
    if (std::string_view(op_type).find("Conv") != std::string_view::npos) {
      internal::RequestLibrary("cudnn");
      break;
    }
  }
  return absl::OkStatus();
}

}  // namespace graphlease::plugin
