#include "src/model/host/evaluate.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/host/arithmetic.h"
#include "src/model/host/elementwise.h"
#include "src/model/ir/number.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

Number LoadAt(const View& view, const HostMemory& memory, int64_t index) {
  return Load(view.type, memory(view.buffer), PositionOf(view, index));
}

absl::Status EvaluateGather(const Gather& step, const HostMemory& memory,
                            std::byte* out) {
  const Dims& dims = step.data.dims;
  const int64_t extent = dims[step.axis];
  const int64_t inner =
      ElementCount(Dims(dims.begin() + step.axis + 1, dims.end()));
  const int64_t picks = step.indices.count();
  const int64_t count = step.out.count();
  for (int64_t index = 0; index < count; ++index) {
    GL_ASSIGN_OR_RETURN(
        const int64_t pick,
        ResolveIndex(
            LoadAt(step.indices, memory, index / inner % picks).integer,
            extent));
    const int64_t outer = index / inner / picks;
    Store(step.out.type,
          LoadAt(step.data, memory,
                 (outer * extent + pick) * inner + index % inner),
          out, PositionOf(step.out, index));
  }
  return absl::OkStatus();
}

// The opcode that combines two elements, and its identity.
std::pair<Opcode, Number> Combiner(Reduction reduction, DataType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Number lowest{-kInfinity};
  Number highest{kInfinity};
  if (!IsFloat(type)) {
    const bool is_signed = !IsUnsigned(type) && type != DataType::kBool;
    const uint64_t sign_bit =
        is_signed ? uint64_t{1} << (8 * SizeOf(type) - 1) : 0;
    lowest = {.integer = Wrap(sign_bit, type)};
    highest = {.integer = Wrap(~sign_bit, type)};
  }
  switch (reduction) {
    case Reduction::kMax:
      return {Opcode::kMax, lowest};
    case Reduction::kMin:
      return {Opcode::kMin, highest};
    case Reduction::kProduct:
      return {Opcode::kMul, Convert({1}, DataType::kFloat64, type)};
    default:
      return {Opcode::kAdd, {}};
  }
}

void EvaluateReduce(const Reduce& step, const HostMemory& memory,
                    std::byte* out) {
  DataType wide = step.out.type;
  if (IsFloat(wide)) {
    wide = DataType::kFloat64;
  } else if (step.reduction == Reduction::kMean) {
    wide = IsUnsigned(wide) ? DataType::kUInt64 : DataType::kInt64;
  }
  const auto [opcode, identity] = Combiner(step.reduction, wide);
  const int64_t extent = step.in.dims.back();
  const int64_t rows = step.out.count();
  for (int64_t row = 0; row < rows; ++row) {
    Number total = identity;
    // A reduced mask may decide a shape, and is then read in every run.
    const int64_t first = extent > 0 ? PositionOf(step.in, row * extent) : 0;
    const std::byte* const data = memory(step.in.buffer);
    for (int64_t i = 0; i < extent; ++i) {
      total =
          Apply(opcode, wide, total,
                Load(step.in.type, data, first + i * step.in.strides.back()));
    }
    if (step.reduction == Reduction::kMean) {
      total = Apply(Opcode::kDiv, wide, total,
                    Convert({.integer = extent}, DataType::kInt64, wide));
    }
    Store(step.out.type, total, out, PositionOf(step.out, row));
  }
}

void EvaluateScan(const Scan& step, const HostMemory& memory, std::byte* out) {
  const DataType wide =
      IsFloat(step.in.type) ? DataType::kFloat64 : step.in.type;
  const auto [opcode, identity] =
      Combiner(step.multiplies ? Reduction::kProduct : Reduction::kSum, wide);
  const int64_t count = step.out.count();
  Number total;
  for (int64_t i = 0; i < count; ++i) {
    const Number before = i % step.in.dims.back() == 0 ? identity : total;
    total = Apply(opcode, wide, before, LoadAt(step.in, memory, i));
    Store(step.out.type, step.exclusive ? before : total, out,
          PositionOf(step.out, i));
  }
}

void EvaluateTopK(const TopK& step, const HostMemory& memory, std::byte* out) {
  const int64_t extent = step.in.dims.back();
  const int64_t k = step.out.dims.back();
  const auto less = [&step](Number a, Number b) {
    if (std::isnan(b.real)) return !std::isnan(a.real);
    return Apply(Opcode::kLess, step.in.type, a, b).integer != 0;
  };
  std::vector<Number> values(extent);
  std::vector<int64_t> order(extent);
  for (int64_t row = 0; row < step.out.count() / k; ++row) {
    for (int64_t i = 0; i < extent; ++i)
      values[i] = LoadAt(step.in, memory, row * extent + i);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      return step.largest ? less(values[b], values[a])
                          : less(values[a], values[b]);
    });
    for (int64_t i = 0; i < k; ++i)
      Store(step.out.type, {.integer = order[i]}, out,
            PositionOf(step.out, row * k + i));
  }
}

// Where in the buffer of `target` element number `index` of `indices` points.
absl::StatusOr<int64_t> PositionIndexed(View target, const View& indices,
                                        int axis, const HostMemory& memory,
                                        int64_t index) {
  GL_ASSIGN_OR_RETURN(
      const int64_t entry,
      ResolveIndex(LoadAt(indices, memory, index).integer, target.dims[axis]));
  target.offset += entry * std::exchange(target.strides[axis], 0);
  target.dims = indices.dims;
  return PositionOf(target, index);
}

absl::Status EvaluateGatherElements(const GatherElements& step,
                                    const HostMemory& memory, std::byte* out) {
  const int64_t count = step.out.count();
  for (int64_t i = 0; i < count; ++i) {
    GL_ASSIGN_OR_RETURN(
        const int64_t position,
        PositionIndexed(step.data, step.indices, step.axis, memory, i));
    Store(step.out.type,
          Load(step.data.type, memory(step.data.buffer), position), out,
          PositionOf(step.out, i));
  }
  return absl::OkStatus();
}

absl::Status EvaluateScatter(const Scatter& step, const HostMemory& memory,
                             std::byte* out) {
  EvaluateElementwise(MakeCopy(step.data, step.out), memory, out);
  const DataType type = step.out.type;
  const int64_t count = step.updates.count();
  for (int64_t i = 0; i < count; ++i) {
    GL_ASSIGN_OR_RETURN(
        const int64_t position,
        PositionIndexed(step.out, step.indices, step.axis, memory, i));
    Number value = LoadAt(step.updates, memory, i);
    if (step.reduction.has_value())
      value = Apply(Combiner(*step.reduction, type).first, type,
                    Load(type, out, position), value);
    Store(type, value, out, position);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<int64_t> ResolveIndex(int64_t index, int64_t extent) {
  if (index < -extent || index >= extent) {
    return absl::InvalidArgumentError(absl::StrCat(
        "index ", index, " is out of range for an extent of ", extent));
  }
  return index < 0 ? index + extent : index;
}

absl::Status Evaluate(const Operation& operation, const HostMemory& memory,
                      std::byte* out) {
  if (const auto* map = std::get_if<Elementwise>(&operation)) {
    EvaluateElementwise(*map, memory, out);
  } else if (const auto* reduce = std::get_if<Reduce>(&operation)) {
    EvaluateReduce(*reduce, memory, out);
  } else if (const auto* gather = std::get_if<Gather>(&operation)) {
    return EvaluateGather(*gather, memory, out);
  } else if (const auto* elements = std::get_if<GatherElements>(&operation)) {
    return EvaluateGatherElements(*elements, memory, out);
  } else if (const auto* scatter = std::get_if<Scatter>(&operation)) {
    return EvaluateScatter(*scatter, memory, out);
  } else if (const auto* scan = std::get_if<Scan>(&operation)) {
    EvaluateScan(*scan, memory, out);
  } else if (const auto* top = std::get_if<TopK>(&operation)) {
    EvaluateTopK(*top, memory, out);
  } else {
    return absl::InternalError("this step cannot be evaluated on the host");
  }
  return absl::OkStatus();
}

}  // namespace graphlease::model
