// DFT and STFT. A signal is [..., length, 1 or 2], real or complex.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/indexing.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"

namespace graphlease::model {
namespace {

constexpr DataType kWide = DataType::kFloat32;

absl::Status CheckSignal(const View& x) {
  if (x.rank() >= 2 && (x.dims.back() == 1 || x.dims.back() == 2))
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "a signal of ", FormatDims(x.dims), " is neither real nor complex"));
}

// Cuts or pads it to `length`, as complex float32.
absl::StatusOr<View> Complex(Lowering& op, View x, int64_t length) {
  const int time = x.rank() - 2;
  GL_RETURN_IF_ERROR(CheckDims({length}));
  GL_ASSIGN_OR_RETURN(
      x, op.Cast(Slice(x, time, 0, std::min(length, x.dims[time])), kWide));
  GL_ASSIGN_OR_RETURN(x, PadWithZeros(op, x, time + 1, 0, 2 - x.dims.back()));
  return PadWithZeros(op, x, time, 0, length - x.dims[time]);
}

absl::StatusOr<View> Transform(Lowering& op, const View& signal, int64_t length,
                               bool inverse, bool onesided) {
  if (length < 1)
    return absl::InvalidArgumentError(absl::StrCat("its length is ", length));
  const int time = signal.rank() - 2;
  const int64_t half = length / 2 + 1;
  GL_ASSIGN_OR_RETURN(View x,
                      Complex(op, signal, inverse && onesided ? half : length));
  if (inverse && onesided && length > half) {
    // The spectrum of a real signal is its own conjugate, mirrored.
    const Term mirror(op, Slice(x, time, length - half, length - half, -1));
    GL_ASSIGN_OR_RETURN(const View rest,
                        (mirror * IntegerList(op, {1, -1})).view());
    GL_ASSIGN_OR_RETURN(x, Concatenate(op, {x, rest}, time));
  }
  GL_ASSIGN_OR_RETURN(const View rows,
                      op.Reshaped(x, {x.count() / (2 * length), length, 2}));
  GL_ASSIGN_OR_RETURN(
      View y,
      op.Emit(Fourier{rows, inverse, op.draft().AddScratch(kWide, rows.dims)}));
  y = DenseView(y.buffer, kWide, x.dims);
  if (onesided)
    y = inverse ? Slice(y, time + 1, 0, 1) : Slice(y, time, 0, half);
  return op.Cast(y, op.Input(0).type);
}

absl::Status LowerDft(Lowering& op) {
  const View& x = op.Input(0);
  GL_RETURN_IF_ERROR(CheckSignal(x));
  int64_t given = op.node().opset < 20 ? op.Int("axis", 1) : -2;
  if (op.HasInput(2)) {
    GL_ASSIGN_OR_RETURN(given, op.IntInput(2));
  }
  GL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, x.rank()));
  if (axis == x.rank() - 1)
    return absl::InvalidArgumentError("its axis is the last");
  const bool inverse = op.Int("inverse", 0) != 0;
  const bool onesided = op.Int("onesided", 0) != 0;
  int64_t length = inverse && onesided ? 2 * (x.dims[axis] - 1) : x.dims[axis];
  if (op.HasInput(1)) {
    GL_ASSIGN_OR_RETURN(length, op.IntInput(1));
  }
  Dims order = AxesFrom(0, x.rank());
  std::swap(order[axis], order[x.rank() - 2]);
  GL_ASSIGN_OR_RETURN(const View y, Transform(op, Permute(x, order), length,
                                              inverse, onesided));
  return op.SetOutput(Permute(y, order));
}

absl::Status LowerStft(Lowering& op) {
  constexpr int kWindow = 2;
  constexpr int kFrameLength = 3;
  const View x =
      op.Input(0).rank() == 2 ? InsertAxis(op.Input(0), 2) : op.Input(0);
  GL_RETURN_IF_ERROR(CheckSignal(x));
  GL_ASSIGN_OR_RETURN(const int64_t hop, op.IntInput(1));
  int64_t length = op.HasInput(kWindow) ? op.Input(kWindow).count() : x.dims[1];
  if (op.HasInput(kFrameLength)) {
    GL_ASSIGN_OR_RETURN(length, op.IntInput(kFrameLength));
  }
  if (x.rank() != 3 || hop < 1 || length < 1 || length > x.dims[1]) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot take frames of ", length, " at every ", hop,
                     " from ", FormatDims(x.dims)));
  }
  View frames =
      InsertAxis(Slice(x, 1, 0, (x.dims[1] - length) / hop + 1, hop), 2);
  frames.dims[2] = length;
  frames.strides[2] = x.strides[1];
  GL_RETURN_IF_ERROR(CheckDims(frames.dims));
  if (op.HasInput(kWindow)) {
    GL_ASSIGN_OR_RETURN(frames, (Term(op, frames).Widened() *
                                 Term(op, op.InputAs(kWindow, {length, 1})))
                                    .view());
  }
  return op.SetOutput(
      Transform(op, frames, length, false, op.Int("onesided", 1) != 0));
}

}  // namespace

std::vector<Operator> FourierOperators() {
  return {{.name = "DFT",
           .first_opset = 17,
           .max_inputs = 3,
           .types = TypeClass::kComputeFloat,
           .attributes = {{"axis"}, {"inverse"}, {"onesided"}},
           .host_inputs = {1, 2},
           .runs_on_host = false,
           .lower = LowerDft},
          {.name = "STFT",
           .first_opset = 17,
           .min_inputs = 2,
           .max_inputs = 4,
           .types = TypeClass::kComputeFloat,
           .attributes = {{"onesided"}},
           .host_inputs = {1, 3},
           .runs_on_host = false,
           .lower = LowerStft}};
}

}  // namespace graphlease::model
