#include "tests/model/interpreter.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/model/host/evaluate.h"
#include "src/model/ir/number.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/ir/weight.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"
#include "src/tensor/step_limits.h"
#include "tests/model/activation_reference.h"
#include "tests/model/image_reference.h"
#include "tests/model/plan_contract.h"

namespace graphlease::model {
namespace {

using Row = std::vector<double>;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

std::shared_ptr<std::byte[]> Poisoned(size_t bytes) {
  auto block = std::make_shared<std::byte[]>(bytes + 1);
  std::fill_n(block.get(), bytes, std::byte{0xff});  // NaN in every float type.
  return block;
}

double Dot(const double* a, const double* b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

void SoftmaxInPlace(std::span<double> row) {
  const double largest = *std::ranges::max_element(row);
  double sum = 0;
  for (double& x : row) sum += x = std::exp(x - largest);
  for (double& x : row) x /= sum;
}

// Computes in double, and rounds once on storing.
class Machine {
 public:
  explicit Machine(std::vector<std::byte*> buffers)
      : buffers_(std::move(buffers)) {}

  template <typename HostStep>
  absl::Status Run(const HostStep& step) {
    return Evaluate(
        step, [this](BufferId id) { return buffers_[id]; },
        buffers_[step.out.buffer]);
  }

  absl::Status RunSteps(std::span<const Step> steps) {
    for (size_t i = 0; i < steps.size(); ++i) {
      GL_RETURN_IF_ERROR(std::visit(
          [&]<typename Kind>(const Kind& step) {
            if constexpr (std::is_same_v<Kind, Conditional>) {
              const std::span<const Step> bodies = steps.subspan(i + 1);
              i += step.body_steps + step.else_steps;
              return Decide(step, bodies);
            } else {
              return Run(step);
            }
          },
          steps[i].operation));
    }
    return absl::OkStatus();
  }

  absl::Status Decide(const Conditional& step, std::span<const Step> bodies) {
    const auto holds = [&] { return Read(step.flag)[0] != 0; };
    if (!step.max_rounds && !holds())
      return RunSteps(bodies.subspan(step.body_steps, step.else_steps));
    for (int64_t i = 0; i < step.max_rounds.value_or(1) && holds(); ++i)
      GL_RETURN_IF_ERROR(RunSteps(bodies.first(step.body_steps)));
    return absl::OkStatus();
  }

  absl::Status Run(const Softmax& step) {
    Row values = Read(step.in);
    const size_t width = step.in.dims.back();
    for (size_t start = 0; start < values.size(); start += width)
      SoftmaxInPlace({&values[start], width});
    Write(step.out, values);
    return absl::OkStatus();
  }

  absl::Status Run(const LogSoftmax& step) {
    Row values = Read(step.in);
    const size_t width = step.in.dims.back();
    for (size_t start = 0; start < values.size(); start += width) {
      const std::span<double> row(&values[start], width);
      const double largest = *std::ranges::max_element(row);
      double sum = 0;
      for (double& x : row) sum += std::exp(x -= largest);
      for (double& x : row) x -= std::log(sum);
    }
    Write(step.out, values);
    return absl::OkStatus();
  }

  absl::Status Run(const MatMul& step) {
    const Row a = Read(step.a);
    const Row b = Read(TransposeMatrix(step.b));
    const int64_t m = step.out.dims[1];
    const int64_t n = step.b.dims[2];
    const int64_t k = step.a.dims[2];
    const Row bias = step.bias ? Read(*step.bias) : Row(n);
    const Row scale = step.scale ? Read(*step.scale) : Row(n, 1);
    const auto sum = [&](int64_t row, int64_t column) {
      return (step.alpha * Dot(&a[row * k], &b[(row / m * n + column) * k], k) +
              bias[column]) *
             scale[column];
    };
    const int64_t width = step.out.dims[2];
    const int64_t gate = step.gating == Gating::kSecondHalf ? width : 0;
    Row out = step.residual ? Read(*step.residual) : Row(step.out.count());
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      const double x = sum(i / width, gate + i % width);
      out[i] = step.adds_residual_last ? out[i] + Activate(step.activation, x)
                                       : Activate(step.activation, out[i] + x);
      if (step.gating != Gating::kNone)
        out[i] *= sum(i / width, width - gate + i % width);
    }
    Write(step.out, out);
    return absl::OkStatus();
  }

  absl::Status Run(const Norm& step) {
    const int64_t width = step.out.dims.back();
    Row x(step.out.count());
    for (const Addend& addend : step.addends) {
      GL_ASSIGN_OR_RETURN(const Row term, ReadAddend(addend));
      for (size_t i = 0; i < x.size(); ++i) x[i] += term[i];
    }
    if (step.clamp) {
      const bool overflows =
          std::ranges::any_of(x, [](double each) { return std::isinf(each); });
      const auto [low, high] =
          overflows ? step.clamp->after_overflow : step.clamp->usual;
      for (double& each : x) each = std::clamp<double>(each, low, high);
    }
    if (step.sum) Write(*step.sum, x);
    Normalize(step, width, x);
    Write(step.out, x);
    return absl::OkStatus();
  }

  absl::Status Run(const GroupStatistics& step) {
    const Row x = Read(TransposeMatrix(step.in));
    const int64_t plane = step.out.count() / 3;
    const int64_t members = step.in.dims[2] / step.groups;
    const int64_t size = members * step.in.dims[1];
    const Row ones(size, 1);
    Row out(3 * plane);
    for (int64_t i = 0; i < plane; ++i) {
      const double* group = &x[i / members * size];
      const double mean = out[i] = Dot(group, ones.data(), size) / size;
      double variance = 0;
      for (int64_t j = 0; j < size; ++j)
        variance += (group[j] - mean) * (group[j] - mean) / size;
      out[plane + i] = 1 / std::sqrt(variance + step.epsilon);
    }
    for (const ChannelTerm& term : step.terms) {
      const Row values = Read(term.values);
      for (int64_t i = 0; i < plane; ++i) {
        const double value = values[i / (plane / std::ssize(values))];
        double& shift = out[2 * plane + i];
        shift = term.multiplies ? shift * value : shift + value;
        if (term.multiplies) out[plane + i] *= value;
      }
    }
    Write(step.out, out);
    return absl::OkStatus();
  }

  absl::Status Run(const Attention& step) {
    const int64_t group = step.q.dims[1] / step.k.dims[1];
    for (int64_t batch = 0; batch < step.q.dims[0]; ++batch) {
      for (int64_t head = 0; head < step.q.dims[1]; ++head) {
        const auto at = [batch](const View& view, int64_t index) {
          return Select(Select(view, 0, batch % view.dims[0]), 0, index);
        };
        const Row mask = step.mask ? Read(at(*step.mask, head))
                                   : Row(step.q.dims[2] * step.k.dims[2]);
        const AttentionExtras extras =
            step.extras ? *step.extras : AttentionExtras();
        const int64_t keys =
            extras.lengths ? static_cast<int64_t>(Read(*extras.lengths)[batch])
                           : step.k.dims[2];
        const auto present = [&](const View& cache) {
          return Slice(at(cache, head / group), 0, 0, keys);
        };
        const double sink = extras.sinks ? Read(*extras.sinks)[head] : kHidden;
        Write(at(step.out, head),
              Attend(step, Read(at(step.q, head)), Read(present(step.k)),
                     Read(TransposeMatrix(present(step.v))), mask, sink));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Run(const Dequantize& step) {
    Write(step.out, Unpack(step.in, step.packing, step.out.dims[1]));
    return absl::OkStatus();
  }

  absl::Status Run(const RowProduct& step) {
    const int64_t k = step.a.dims[1];
    const int64_t n = ColumnCount(step);
    Row a = Read(step.a);
    if (step.norm) {
      Normalize(*step.norm, k, a);
      for (double& x : a)
        x = Convert({x}, DataType::kFloat64, FactorType(step)).real;
    }
    const Row b = step.packing ? Unpack(step.b, *step.packing, k)
                               : Read(TransposeMatrix(step.b));
    const Row bias = step.bias ? Read(*step.bias) : Row(n);
    Row sums = step.residual ? Read(*step.residual) : Row(step.a.dims[0] * n);
    for (int64_t i = 0; i < std::ssize(sums); ++i)
      sums[i] +=
          step.alpha * Dot(&a[i / n * k], &b[i % n * k], k) + bias[i % n];

    const int64_t width = step.out.dims[1];
    const int64_t gate = step.gating == Gating::kSecondHalf ? width : 0;
    Row out(step.out.count());
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      const double* column = &sums[i / width * n + i % width];
      out[i] = Activate(step.activation, column[gate]) *
               (step.gating == Gating::kNone ? 1 : column[width - gate]);
    }
    Write(step.out, out);
    return absl::OkStatus();
  }

  absl::Status Run(const CachedAttention& step) {
    // The rotated query is kept in a buffer of its own.
    std::vector<std::byte> query(step.q.count() * SizeOf(step.q.type));
    buffers_.push_back(query.data());
    const View q = DenseView(static_cast<BufferId>(buffers_.size()) - 1,
                             step.q.type, step.q.dims);
    Write(q, ReadHeads(step, step.q, &HeadNorms::query_scale));
    GL_RETURN_IF_ERROR(Update(
        *step.keys, ReadHeads(step, step.keys->entry, &HeadNorms::key_scale),
        step.position));
    GL_RETURN_IF_ERROR(
        Update(*step.values, Read(step.values->entry), step.position));
    Attention attention = {.q = InsertAxis(q, 2),
                           .k = step.keys->present,
                           .v = step.values->present,
                           .scale = step.scale,
                           .fill_threshold = step.fill_threshold,
                           .causal = true,
                           .zero_rows = step.zero_rows,
                           .extras = step.extras,
                           .out = InsertAxis(step.out, 2)};
    if (step.mask) attention.mask = InsertAxis(*step.mask, 2);
    return Run(attention);
  }

  absl::Status Run(const RotaryEmbedding& step) {
    for (size_t i = 0; i < step.parts.size(); ++i) {
      const auto& [in, past, turns] = step.parts[i];
      const View& out = step.OutOf(i);
      if (past) Write(out, Read(*past));
      for (int64_t token = 0; token < in.dims[2]; ++token) {
        Boxed<Rotation> rotation;
        if (turns) {
          const auto& [cos, sin, pairing] = *step.rotation;
          rotation =
              Rotation{Select(cos, 1, token), Select(sin, 1, token), pairing};
        }
        const View entry = Select(in, 2, token);
        const Row values = Rotated(Read(entry), entry, rotation);
        if (!past) {
          Write(Select(out, 2, token), values);
          continue;
        }
        GL_RETURN_IF_ERROR(Update({entry, Slice(out, 2, 0, 0), out}, values,
                                  Select(*step.positions, 1, token)));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Run(const Convolution& step) {
    Write(
        step.out,
        Convolve(step.form, ReadArray(step.in), ReadArray(step.filter),
                 step.bias ? Read(*step.bias) : Row(),
                 step.residual ? Read(*step.residual) : Row(), step.out.dims));
    return absl::OkStatus();
  }

  absl::Status Run(const IntegerProduct& step) {
    const Row a = Read(step.a);
    const Row b = Read(step.b);
    const Row a_zeros = Read(step.zeros->a);
    const Row b_zeros = Read(step.zeros->b);
    const int64_t m = step.out.dims[1];
    const int64_t n = step.out.dims[2];
    const int64_t k = step.b.dims[2];
    Row sums(step.out.count());
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const int64_t row = i / n;
      const int64_t column = row / m * n + i % n;
      for (int64_t j = 0; j < k; ++j)
        sums[i] += (a[row * k + j] - a_zeros[row]) *
                   (b[column * k + j] - b_zeros[column]);
    }
    if (const Boxed<Rescaling>& rest = step.rescaling) {
      const Row scale = Read(rest->scale);
      const Row other =
          rest->other_scale ? Read(*rest->other_scale) : Row(n, 1);
      const Row bias = rest->bias ? Read(*rest->bias) : Row(n);
      for (int64_t i = 0; i < std::ssize(sums); ++i)
        sums[i] = Activate(rest->activation,
                           sums[i] * scale[i % n] * other[i % n] + bias[i % n]);
    }
    Write(step.out, sums);
    return absl::OkStatus();
  }

  absl::Status Run(const Pool& step) {
    Write(step.out, PoolImage(step.pooling, step.window, ReadArray(step.in),
                              step.out.dims));
    return absl::OkStatus();
  }

  absl::Status Run(const Resample& step) {
    std::vector<Array> tables;
    for (const auto& [sources, weights] : step.axes)
      tables.insert(tables.end(), {ReadArray(sources), ReadArray(weights)});
    Write(step.out, ResampleImage(ReadArray(step.in), tables, step.outside,
                                  step.out.dims));
    return absl::OkStatus();
  }

 private:
  template <typename AnyNorm>
  void Normalize(const AnyNorm& norm, int64_t width, Row& x) const {
    const Row ones(width, 1);
    const Row scale = norm.scale ? Read(*norm.scale) : ones;
    const Row shift = norm.shift ? Read(*norm.shift) : Row(width);
    for (double* row = x.data(); row != x.data() + x.size(); row += width) {
      const double mean =
          norm.subtract_mean ? Dot(row, ones.data(), width) / width : 0;
      for (int64_t i = 0; i < width; ++i) row[i] -= mean;
      const double deviation =
          std::sqrt(Dot(row, row, width) / width + norm.epsilon);
      for (int64_t i = 0; i < width; ++i)
        row[i] = row[i] / deviation * scale[i] + shift[i];
    }
  }

  Row Unpack(const View& in, const Packing& packing, int64_t length) const {
    const int bits = packing.bits;
    const auto integer = [bits](const Row& bytes, int64_t i) -> double {
      return static_cast<int>(bytes[i * bits / 8]) >> (i * bits % 8) &
             ((1 << bits) - 1);
    };
    Row values;
    for (int64_t row = 0; row < in.dims[0]; ++row) {
      const Row bytes = Read(Select(in, 0, row));
      const Row scales = Read(Select(packing.scales, 0, row));
      const Row zeros =
          packing.zeros ? Read(Select(*packing.zeros, 0, row)) : Row();
      for (int64_t i = 0; i < length; ++i) {
        const int64_t block = i / packing.block;
        double zero = 1 << (bits - 1);
        if (packing.zeros)
          zero = IsFloat(packing.zeros->type) ? zeros[block]
                                              : integer(zeros, block);
        values.push_back(Convert({(integer(bytes, i) - zero) * scales[block]},
                                 DataType::kFloat64, packing.scales.type)
                             .real);
      }
    }
    return values;
  }

  Row ReadHeads(const CachedAttention& step, const View& heads,
                View HeadNorms::* scale) const {
    Row values = Read(heads);
    if (step.norms) {
      Normalize(RowNorm{false, step.norms->epsilon, (*step.norms).*scale},
                heads.dims[2], values);
      for (double& x : values)
        x = Convert({x}, DataType::kFloat64, heads.type).real;
    }
    return Rotated(std::move(values), heads, step.rotation);
  }

  Row Rotated(Row values, const View& heads,
              const Boxed<Rotation>& rotation) const {
    if (!rotation) return values;
    const Row cos = Read(rotation->cos);
    const Row sin = Read(rotation->sin);
    const int64_t pairs = rotation->cos.dims[2];
    const bool halves = rotation->pairing == Pairing::kHalves;
    for (int64_t head = 0; head < heads.dims[0] * heads.dims[1]; ++head) {
      double* row = &values[head * heads.dims[2]];
      for (int64_t i = 0; i < pairs; ++i) {
        double& x = row[halves ? i : 2 * i];
        double& y = row[halves ? i + pairs : 2 * i + 1];
        const int64_t at = head / heads.dims[1] * 2 * pairs + i;
        y = y * cos[at + pairs] +
            std::exchange(x, x * cos[at] - y * sin[at]) * sin[at + pairs];
      }
    }
    return values;
  }

  absl::Status Update(const CacheUpdate& cache, const Row& entries,
                      const std::optional<View>& position) {
    Write(Slice(cache.present, 2, 0, cache.past.dims[2]), Read(cache.past));
    const int64_t batches = cache.entry.dims[0];
    const int64_t size = cache.entry.count() / batches;
    const Row indices = position ? Read(*position) : Row(batches, -1);
    for (int64_t batch = 0; batch < batches; ++batch) {
      GL_ASSIGN_OR_RETURN(const int64_t key,
                          ResolveIndex(static_cast<int64_t>(indices[batch]),
                                       cache.present.dims[2]));
      const auto entry = entries.begin() + batch * size;
      Write(Select(Select(cache.present, 2, key), 0, batch),
            {entry, entry + size});
    }
    return absl::OkStatus();
  }

  static Row Attend(const Attention& step, const Row& q, const Row& k,
                    const Row& v_transposed, const Row& mask, double sink) {
    const AttentionExtras extras =
        step.extras ? *step.extras : AttentionExtras();
    const int64_t queries = step.q.dims[2];
    const int64_t size = step.q.dims[3];
    const int64_t keys = std::ssize(k) / size;
    const int64_t first =
        extras.lengths ? std::max<int64_t>(keys - queries, 0) : keys - queries;
    const int64_t width = step.v.dims[3];
    Row out(queries * width);
    for (int64_t i = 0; i < queries; ++i) {
      Row scores(keys, kHidden);
      const int64_t end = step.causal ? first + i + 1 : keys;
      const int64_t begin =
          extras.window > 0 ? std::max<int64_t>(end - extras.window, 0) : 0;
      for (int64_t j = begin; j < std::min(end, keys); ++j) {
        const double term = mask[i * step.k.dims[2] + j];
        double score = step.scale * Dot(&q[i * size], &k[j * size], size);
        if (extras.softcap > 0)
          score = extras.softcap * std::tanh(score / extras.softcap);
        scores[j] = static_cast<float>(
            step.fill_threshold && term >= *step.fill_threshold ? -term
                                                                : score + term);
      }
      const bool is_masked = std::ranges::count(scores, kHidden) == keys;
      scores.push_back(sink);
      SoftmaxInPlace(scores);
      if (step.zero_rows == ZeroRows::kAllNan
              ? std::isnan(scores[0])
              : step.zero_rows == ZeroRows::kMasked && is_masked)
        scores.assign(keys, 0);
      for (int64_t j = 0; j < width; ++j)
        out[i * width + j] = Dot(scores.data(), &v_transposed[j * keys], keys);
    }
    return out;
  }

  absl::StatusOr<Row> ReadAddend(const Addend& addend) const {
    if (!addend.indices) return Read(addend.values);
    Row rows;
    for (const double index : Read(*addend.indices)) {
      GL_ASSIGN_OR_RETURN(
          const int64_t entry,
          ResolveIndex(static_cast<int64_t>(index), addend.values.dims[0]));
      const Row row = Read(Select(addend.values, 0, entry));
      rows.insert(rows.end(), row.begin(), row.end());
    }
    return rows;
  }

  Row Read(const View& view) const {
    Row values(view.count());
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const Number number =
          Load(view.type, buffers_[view.buffer], PositionOf(view, i));
      values[i] = IsFloat(view.type) ? number.real
                                     : static_cast<double>(number.integer);
    }
    return values;
  }

  Array ReadArray(const View& view) const { return {view.dims, Read(view)}; }

  void Write(const View& view, const Row& values) {
    for (int64_t i = 0; i < std::ssize(values); ++i)
      Store(view.type,
            IsFloat(view.type) ? Number{values[i]}
                               : Number{.integer = std::llround(values[i])},
            buffers_[view.buffer], PositionOf(view, i));
  }

  std::vector<std::byte*> buffers_;
};

}  // namespace

absl::StatusOr<std::vector<HostTensor>> Interpret(
    const Plan& plan, const std::vector<HostTensor>& inputs) {
  GL_RETURN_IF_ERROR(CheckContract(plan));
  std::vector<HostTensor> outputs;
  std::vector<std::byte*> output_bytes;
  for (const auto& [type, dims] : plan.outputs) {
    const std::shared_ptr<std::byte[]> block =
        Poisoned(ElementCount(dims) * SizeOf(type));
    outputs.push_back({type, dims, block});
    output_bytes.push_back(block.get());
  }
  const std::shared_ptr<std::byte[]> scratch = Poisoned(plan.scratch_bytes);
  std::vector<std::vector<std::byte>> copies;
  std::vector<std::byte*> buffers;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.kind == BufferKind::kOutput) {
      buffers.push_back(output_bytes[buffer.index]);
    } else if (buffer.kind == BufferKind::kScratch) {
      buffers.push_back(scratch.get() + buffer.scratch_offset);
    } else {
      std::vector<std::byte>& copy = copies.emplace_back(buffer.bytes);
      if (buffer.kind == BufferKind::kWeight) {
        MaterializeWeight(plan.weights[buffer.index], copy);
      } else {
        std::copy_n(inputs[buffer.index].data.get(), buffer.bytes, copy.data());
      }
      buffers.push_back(copy.data());
    }
  }
  GL_RETURN_IF_ERROR(Machine(std::move(buffers)).RunSteps(plan.steps));
  return outputs;
}

}  // namespace graphlease::model
