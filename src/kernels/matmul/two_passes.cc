// A product whose epilogue only the persistent kernel has, everywhere else.

#include <cstdint>
#include <utility>

#include "graphlease/recorder.h"
#include "src/base/status_macros.h"
#include "src/kernels/elementwise/chain.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/matmul/paths.h"

namespace graphlease::kernels {
namespace {

// `sums` are the result of FirstPassOf().
Elementwise SecondPassOf(const MatMul& matmul, const View& sums) {
  if (matmul.gating != Gating::kNone) {
    View gate = sums;
    gate.dims = matmul.out.dims;
    View other = gate;
    other.offset += gate.dims.back();
    if (matmul.gating == Gating::kSecondHalf) std::swap(gate, other);
    Elementwise step = MakeCopy(gate, matmul.out);
    Extend(step, matmul.activation);
    Extend(step, Opcode::kMul, other);
    return step;
  }
  Elementwise step = MakeCopy(sums, matmul.out);
  if (matmul.scale)
    Extend(step, Opcode::kMul, RepeatRow(*matmul.scale, sums.dims));
  if (matmul.adds_residual_last) Extend(step, matmul.activation);
  if (matmul.residual) Extend(step, Opcode::kAdd, *matmul.residual);
  if (!matmul.adds_residual_last) Extend(step, matmul.activation);
  return step;
}

}  // namespace

bool HasExtendedEpilogue(const MatMul& matmul) {
  return matmul.gating != Gating::kNone || matmul.scale.has_value() ||
         (matmul.adds_residual_last && matmul.residual.has_value() &&
          matmul.activation != Activation::kNone);
}

absl::Status LaunchInTwoPasses(Frame& frame, const MatMul& matmul) {
  MatMul first = {
      .a = matmul.a, .b = matmul.b, .alpha = matmul.alpha, .bias = matmul.bias};
  // A library cannot stage them within the scope.
  GL_RETURN_IF_ERROR(frame.Stage(first.a).status());
  GL_RETURN_IF_ERROR(frame.Stage(first.b).status());
  GL_RETURN_IF_ERROR(frame.Stage(first.bias).status());
  return frame.recorder().ScratchScope([&](Recorder&) -> absl::Status {
    Dims dims = matmul.out.dims;
    dims.back() = matmul.b.dims.back();
    GL_ASSIGN_OR_RETURN(first.out, frame.Scratch(matmul.out.type, dims));
    if (frame.FactsOf(matmul.out).is_narrowed)
      frame.MarkNarrowed(first.out.buffer);
    GL_RETURN_IF_ERROR(Launch(frame, first));
    return Launch(frame, SecondPassOf(matmul, first.out));
  });
}

}  // namespace graphlease::kernels
