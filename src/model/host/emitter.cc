#include "src/model/host/emitter.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/host/evaluate.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/number.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// Above this, computing a tensor for each new shape costs more than a kernel.
constexpr int64_t kSmallElements = 1024;
// For a test of each position in a sequence. Knowing that all pass keeps an
// attention mask from growing with the square of the length.
constexpr int64_t kTestedPositions = int64_t{1} << 17;

bool IsPredicate(Opcode opcode) {
  return opcode == Opcode::kIsNan || opcode == Opcode::kEqual ||
         opcode == Opcode::kLess || opcode == Opcode::kLessOrEqual;
}

// Shrinks to one each dimension along which no view changes.
void DropRepeats(std::span<View> views) {
  for (int axis = 0; axis < views[0].rank(); ++axis) {
    const auto repeats = [axis](const View& view) {
      return view.dims[axis] > 1 && view.strides[axis] == 0;
    };
    if (std::ranges::all_of(views, repeats)) {
      for (View& view : views) view.dims[axis] = 1;
    }
  }
}

bool IsUniform(View view) {
  DropRepeats({&view, 1});
  return view.count() == 1;
}

// The elements that it writes, or reads if those are more.
int64_t WorkOf(const Operation& operation) {
  const int64_t written = Writes(operation)[0]->count();
  if (const auto* reduce = std::get_if<Reduce>(&operation))
    return std::max(written, reduce->in.count());
  if (const auto* top = std::get_if<TopK>(&operation)) {
    // It sorts each row.
    return top->in.count() * std::bit_width<uint64_t>(top->in.dims.back());
  }
  const auto* scatter = std::get_if<Scatter>(&operation);
  return scatter != nullptr ? std::max(written, scatter->updates.count())
                            : written;
}

// Whether it compares a vector of integers with a constant.
bool TestsPositions(const Operation& operation) {
  const auto* map = std::get_if<Elementwise>(&operation);
  return map != nullptr && map->inputs.size() == 1 && map->out.rank() > 0 &&
         map->inputs[0].type == DataType::kInt64 &&
         IsPredicate(map->expression.back().opcode) &&
         std::ranges::max(map->out.dims) == map->out.count();
}

// Whether it is known, and all true or all false.
bool IsConstantCondition(const Emitter& emitter, View view) {
  if (view.type != DataType::kBool || !emitter.IsOnHost(view)) return false;
  DropRepeats({&view, 1});
  if (view.count() > kTestedPositions) return false;
  for (int64_t i = 1; i < view.count(); ++i) {
    if (emitter.Element(view, i).integer != emitter.Element(view, 0).integer)
      return false;
  }
  return true;
}

}  // namespace

uint8_t AppendInput(Elementwise& step, const View& view, DataType type) {
  for (size_t i = 0; i < step.expression.size(); ++i) {
    const Instruction& known = step.expression[i];
    if (known.opcode == Opcode::kInput && known.type == type &&
        SameElements(step.inputs[known.operands[0]], view))
      return i;
  }
  step.expression.push_back(
      {Opcode::kInput, type, {static_cast<uint8_t>(step.inputs.size())}});
  step.inputs.push_back(view);
  return step.expression.size() - 1;
}

absl::StatusOr<View> Emitter::Allocate(DataType type, const Dims& dims) {
  GL_RETURN_IF_ERROR(CheckDims(dims));
  return draft_.AddScratch(type, dims);
}

absl::StatusOr<View> Emitter::Emit(Operation operation) {
  View out = *Writes(operation)[0];
  GL_RETURN_IF_ERROR(EmitAll({&operation, 1}));
  return out;
}

absl::Status Emitter::EmitAll(std::span<Operation> operations) {
  std::byte* host_out = nullptr;
  if (std::ranges::all_of(operations, [this](const Operation& operation) {
        return RunsOnHost(operation);
      })) {
    for (const Operation& operation : operations)
      GL_RETURN_IF_ERROR(Charge(WorkOf(operation)));
    host_out = MoveToHost(Writes(operations[0])[0]->buffer);
  }
  const HostMemory memory = [this](BufferId id) {
    return draft_.buffers[id].host.get();
  };
  for (Operation& operation : operations) {
    if (Writes(operation)[0]->count() == 0) continue;
    if (host_out != nullptr) {
      GL_RETURN_IF_ERROR(Evaluate(operation, memory, host_out));
    } else {
      steps_.push_back({std::string(name_), std::move(operation)});
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<View> Emitter::Map(Opcode opcode, DataType type,
                                  std::initializer_list<View> operands) {
  Dims dims;
  for (const View& operand : operands) {
    const std::optional<Dims> joint = BroadcastDims(dims, operand.dims);
    if (!joint.has_value()) {
      return absl::InvalidArgumentError(
          absl::StrCat("shapes ", FormatDims(dims), " and ",
                       FormatDims(operand.dims), " do not broadcast"));
    }
    dims = *joint;
  }
  GL_RETURN_IF_ERROR(CheckDims(dims));
  absl::InlinedVector<View, 3> views;
  for (const View& operand : operands) {
    View& view = views.emplace_back(Broadcast(operand, dims).value());
    // Exporters join a padding mask with a column that is true throughout,
    // which would give each query a row of its own.
    if (IsConstantCondition(*this, view)) std::ranges::fill(view.strides, 0);
  }
  if (opcode == Opcode::kSelect && IsOnHost(views[0]) && IsUniform(views[0]) &&
      views[0].type == DataType::kBool)
    return Cast(views[Element(views[0], 0).integer != 0 ? 1 : 2], type);
  for (size_t i = 0; opcode == Opcode::kAnd && i < 2; ++i) {
    if (views[0].type == DataType::kBool && views[1].type == DataType::kBool &&
        IsOnHost(views[i]) && IsUniform(views[i]) &&
        Element(views[i], 0).integer != 0)
      return views[1 - i];
  }
  DropRepeats({views.data(), views.size()});

  Elementwise step;
  step.expression.reserve(views.size() + 1);
  Instruction result{opcode, IsPredicate(opcode) ? DataType::kBool : type};
  for (size_t i = 0; i < views.size(); ++i) {
    const View& view = views[i];
    const DataType as =
        opcode == Opcode::kSelect && i == 0 ? DataType::kBool : type;
    if (IsOnHost(view) && IsUniform(view)) {
      const Number number = Convert(Element(view, 0), view.type, as);
      result.operands[i] = step.expression.size();
      step.expression.push_back(
          {Opcode::kConstant, as, {}, number.real, number.integer});
    } else {
      result.operands[i] = AppendInput(step, view, as);
    }
  }
  step.expression.push_back(result);
  step.out = draft_.AddScratch(result.type, views[0].dims);
  GL_ASSIGN_OR_RETURN(const View out, Emit(std::move(step)));
  return Broadcast(out, dims).value();
}

absl::StatusOr<View> Emitter::Cast(const View& view, DataType type) {
  if (view.type == type) return view;
  View distinct = view;
  DropRepeats({&distinct, 1});
  GL_ASSIGN_OR_RETURN(
      const View out,
      Emit(MakeCopy(distinct, draft_.AddScratch(type, distinct.dims))));
  return Broadcast(out, view.dims).value();
}

absl::StatusOr<View> Emitter::Reshaped(const View& view, const Dims& dims) {
  GL_RETURN_IF_ERROR(CheckDims(dims));
  if (ElementCount(dims) != view.count()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot reshape ", FormatDims(view.dims), " to ", FormatDims(dims)));
  }
  if (std::optional<View> reshaped = Reshape(view, dims))
    return *std::move(reshaped);
  GL_ASSIGN_OR_RETURN(
      const View copy,
      Emit(MakeCopy(view, draft_.AddScratch(view.type, view.dims))));
  return DenseView(copy.buffer, copy.type, dims);
}

absl::StatusOr<View> Emitter::Generate(
    DataType type, const Dims& dims,
    const std::function<Number(int64_t)>& element) {
  GL_ASSIGN_OR_RETURN(View view, Allocate(type, dims));
  const int64_t count = view.count();
  // Callers rely on getting a scalar or a pair.
  if (count > 2) GL_RETURN_IF_ERROR(Charge(count));
  std::byte* const bytes = MoveToHost(view.buffer);
  for (int64_t i = 0; i < count; ++i) Store(type, element(i), bytes, i);
  return view;
}

View Emitter::Scalar(DataType type, double value) {
  return Generate(type, {},
                  [=](int64_t) {
                    return Convert({value}, DataType::kFloat64, type);
                  })
      .value();
}

bool Emitter::IsOnHost(const View& view) const {
  return draft_.buffers[view.buffer].host != nullptr || view.count() == 0;
}

Number Emitter::Element(const View& view, int64_t index) const {
  return Load(view.type, draft_.buffers[view.buffer].host.get(),
              PositionOf(view, index));
}

bool Emitter::RunsOnHost(const Operation& operation) const {
  if (const auto* gather = std::get_if<Gather>(&operation)) {
    // A look-up of embeddings joins a norm for free, while its result would
    // have to be uploaded for each new shape.
    if (IsFloat(gather->data.type) && !host_only_) return false;
  } else if (!std::holds_alternative<Elementwise>(operation) &&
             !std::holds_alternative<GatherElements>(operation) &&
             !std::holds_alternative<Reduce>(operation) &&
             !std::holds_alternative<Scan>(operation) &&
             !std::holds_alternative<Scatter>(operation) &&
             !std::holds_alternative<TopK>(operation)) {
    return false;
  }
  const int64_t work = std::max(
      draft_.buffers[Writes(operation)[0]->buffer].count, WorkOf(operation));
  const int64_t most =
      TestsPositions(operation) ? kTestedPositions : kSmallElements;
  return (host_only_ || work <= most) &&
         std::ranges::all_of(Reads(operation), [this](const View* view) {
           return IsOnHost(*view);
         });
}

absl::Status Emitter::Charge(int64_t work) {
  if (work > kMaxHostElements - draft_.host_work) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "planning would have to work through ", draft_.host_work + work,
        " elements on the CPU to find the shapes, and the limit is ",
        kMaxHostElements, "; use smaller inputs"));
  }
  draft_.host_work += work;
  return absl::OkStatus();
}

std::byte* Emitter::MoveToHost(BufferId id) {
  DraftBuffer& buffer = draft_.buffers[id];
  const auto bytes = std::make_shared<std::byte[]>(
      std::max<int64_t>(buffer.count, 1) * SizeOf(buffer.type));
  buffer.kind = BufferKind::kWeight;
  buffer.host = bytes;
  return bytes.get();
}

}  // namespace graphlease::model
