#include "src/core/cuda/nvtx_range.h"

#include <nvtx3/nvToolsExt.h>

namespace graphlease::cuda {
namespace {

nvtxDomainHandle_t Domain() {
  static nvtxDomainHandle_t domain = nvtxDomainCreateA("graphlease");
  return domain;
}

}  // namespace

NvtxRange::NvtxRange(const char* name) {
  nvtxEventAttributes_t attributes = {};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name;
  nvtxDomainRangePushEx(Domain(), &attributes);
}

NvtxRange::~NvtxRange() { nvtxDomainRangePop(Domain()); }

}  // namespace graphlease::cuda
