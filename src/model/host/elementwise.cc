#include "src/model/host/elementwise.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "absl/container/inlined_vector.h"
#include "src/model/host/arithmetic.h"
#include "src/model/host/evaluate.h"
#include "src/model/ir/number.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// Elements at once. A program's values then stay in the first-level cache.
constexpr int64_t kBlock = 128;

// Calls `visit(i, position)` for the `count` elements from number `first` on.
template <typename Visit>
void ForEachPosition(const View& view, int64_t first, int64_t count,
                     const Visit& visit) {
  int64_t position = PositionOf(view, first);
  visit(0, position);
  if (count == 1) return;
  const View flat = Coalesce(view);
  Dims index(flat.dims.size());
  for (int axis = flat.rank() - 1; first > 0; first /= flat.dims[axis--])
    index[axis] = first % flat.dims[axis];
  int64_t* const digits = index.data();
  const int64_t* const dims = flat.dims.data();
  const int64_t* const strides = flat.strides.data();
  const int last = flat.rank() - 1;
  for (int64_t i = 1; i < count; ++i) {
    int axis = last;
    for (; ++digits[axis] == dims[axis]; --axis) {
      digits[axis] = 0;
      position -= (dims[axis] - 1) * strides[axis];
    }
    position += strides[axis];
    visit(i, position);
  }
}

// Shapes and indices are int64, and their conditions bool.
void LoadBlock(const View& view, const std::byte* data, int64_t first,
               std::span<Number> values) {
  const auto each = [&](const auto& load) {
    ForEachPosition(view, first, std::ssize(values),
                    [&](int64_t i, int64_t at) { values[i] = load(at); });
  };
  if (view.type == DataType::kInt64) {
    each([data](int64_t at) {
      Number number;
      std::memcpy(&number.integer, data + at * sizeof(int64_t),
                  sizeof(int64_t));
      return number;
    });
  } else if (view.type == DataType::kBool) {
    each([data](int64_t at) {
      return Number{.integer = data[at] != std::byte{0} ? 1 : 0};
    });
  } else {
    each([&](int64_t at) { return Load(view.type, data, at); });
  }
}

void StoreBlock(const View& view, std::span<const Number> values, int64_t first,
                std::byte* data) {
  ForEachPosition(view, first, std::ssize(values), [&](int64_t i, int64_t at) {
    if (view.type == DataType::kInt64) {
      std::memcpy(data + at * sizeof(int64_t), &values[i].integer,
                  sizeof(int64_t));
    } else if (view.type == DataType::kBool) {
      data[at] = static_cast<std::byte>(values[i].integer);
    } else {
      Store(view.type, values[i], data, at);
    }
  });
}

void ConvertBlock(std::span<Number> values, DataType from, DataType to) {
  if (from == to && !IsFloat(to)) return;
  for (Number& value : values) value = Convert(value, from, to);
}

}  // namespace

void EvaluateElementwise(const Elementwise& step, const HostMemory& memory,
                         std::byte* out) {
  const Expression& program = step.expression;
  const int64_t count = step.out.count();
  const int64_t block = std::min(count, kBlock);
  absl::InlinedVector<Number, 32> storage(program.size() * block);
  for (int64_t first = 0; first < count; first += block) {
    const auto values_of = [&](size_t instruction) {
      return std::span(&storage[instruction * block],
                       std::min(block, count - first));
    };
    for (size_t i = 0; i < program.size(); ++i) {
      const Instruction& instruction = program[i];
      const auto [a, b, c] = instruction.operands;
      const std::span<Number> results = values_of(i);
      switch (instruction.opcode) {
        case Opcode::kInput: {
          const View& input = step.inputs[a];
          LoadBlock(input, memory(input.buffer), first, results);
          ConvertBlock(results, input.type, instruction.type);
          break;
        }
        case Opcode::kConstant:
          std::ranges::fill(results,
                            Number{instruction.real, instruction.integer});
          break;
        case Opcode::kCast:
          std::ranges::copy(values_of(a), results.begin());
          ConvertBlock(results, program[a].type, instruction.type);
          break;
        case Opcode::kSelect: {
          const Number* const conditions = values_of(a).data();
          const Number* const chosen = values_of(b).data();
          const Number* const others = values_of(c).data();
          for (size_t j = 0; j < results.size(); ++j)
            results[j] = conditions[j].integer != 0 ? chosen[j] : others[j];
          break;
        }
        default:
          ApplyToEach(instruction.opcode, program[a].type, values_of(a).data(),
                      values_of(b).data(), results);
      }
    }
    const std::span<Number> results = values_of(program.size() - 1);
    ConvertBlock(results, program.back().type, step.out.type);
    StoreBlock(step.out, results, first, out);
  }
}

}  // namespace graphlease::model
