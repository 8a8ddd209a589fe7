#include "src/kernels/step_kernel.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "src/base/status_macros.h"
#include "src/kernels/attention/attention.h"
#include "src/kernels/attention/decode.h"
#include "src/kernels/attention/rotary.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/image/image.h"
#include "src/kernels/indexing/gather.h"
#include "src/kernels/indexing/scatter.h"
#include "src/kernels/matmul/dequantize.h"
#include "src/kernels/matmul/gemv.h"
#include "src/kernels/matmul/matmul.h"
#include "src/kernels/norm/group_statistics.h"
#include "src/kernels/norm/norm.h"
#include "src/kernels/quantized/quantized.h"
#include "src/kernels/random/random.h"
#include "src/kernels/reduction/reduce.h"
#include "src/kernels/reduction/scan.h"
#include "src/kernels/reduction/softmax.h"
#include "src/kernels/reduction/top_k.h"
#include "src/kernels/sequence/sequence.h"

namespace graphlease::kernels {
namespace {

// The executor adds the node, since it has the steps of the bodies.
absl::StatusOr<Choice> Choose(const Target& /*target*/,
                              const Conditional& /*step*/) {
  return Choice{{"conditional graph node"},
                [](Frame&) { return absl::OkStatus(); }};
}

absl::StatusOr<Choice> ChooseFor(const Target& target,
                                 const Operation& operation) {
  return std::visit(
      [&target](const auto& step) { return Choose(target, step); }, operation);
}

}  // namespace

absl::Status StepKernel::Launch(Frame& frame) const {
  const auto holds = [&frame](const Alignment& alignment) {
    return frame.IsAligned({.buffer = alignment.buffer}, alignment.bytes);
  };
  if (std::ranges::all_of(assumed_, holds)) return choice_.launch(frame);
  GL_ASSIGN_OR_RETURN(const Choice other, ChooseFor(frame, *operation_));
  frame.substitute = other.kernel;
  return other.launch(frame);
}

absl::StatusOr<StepKernel> KernelChooser::KernelFor(
    const Operation& operation) {
  assumed_.clear();
  GL_ASSIGN_OR_RETURN(Choice choice, ChooseFor(*this, operation));
  return StepKernel(operation, std::move(choice), assumed_);
}

bool KernelChooser::IsAligned(const View& view, int bytes) const {
  if (!IsBound(view)) return true;
  const auto known =
      std::ranges::find(assumed_, view.buffer, &StepKernel::Alignment::buffer);
  if (known == assumed_.end()) {
    assumed_.push_back({view.buffer, bytes});
  } else {
    known->bytes = std::max(known->bytes, bytes);
  }
  return true;
}

}  // namespace graphlease::kernels
