#include "src/kernels/sequence/recurrence_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/quantizer.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

using Params = RecurrenceParams;
constexpr int kRows = kRecurrenceRows;

__device__ float Logistic(float x) { return 1 / (1 + expf(-x)); }

// One row of the batch in one direction, at this launch's step.
struct Row {
  __device__ Row(const Params& params, const std::byte* lengths,
                 const float* initial, float* output, int64_t direction,
                 int64_t row) {
    int64_t length = params.steps;
    if (params.has_lengths) {
      length =
          At<int32_t>(lengths + params.lengths_start + row * sizeof(int32_t));
      if (length < 0 || length > params.steps) {
        if (params.index_error != nullptr) *params.index_error = 1;
        length = 0;
      }
    }
    const bool backward = params.reversed || direction == 1;
    const int64_t slot = params.directions * params.batch * params.hidden;
    const int64_t own = (direction * params.batch + row) * params.hidden;
    has_ended = params.step >= length;
    time = backward && !has_ended ? length - 1 - params.step : params.step;
    hidden = output + time * slot + own;
    last_hidden = output + params.steps * slot + own;
    cell = last_hidden + slot;
    const bool starts = params.step == 0 || has_ended;
    earlier_hidden =
        starts ? initial + own : hidden + (backward ? slot : -slot);
    earlier_cell = starts ? initial + slot + own : cell;
  }

  bool has_ended;
  int64_t time;
  const float* earlier_hidden;
  const float* earlier_cell;
  float* hidden;
  float* last_hidden;
  float* cell;
};

// `x` and `extra` are the unit's first, and `dots` its recurrent products.
template <int kGates>
__device__ void Update(const Params& params, const Row& row, int64_t unit,
                       const float* x, const float* extra,
                       const float (&dots)[kGates]) {
  const auto input = [&](int gate) { return __ldcg(x + gate * params.hidden); };
  const auto more = [&](int gate) {
    return params.has_extra ? extra[gate * params.hidden] : 0;
  };
  float hidden;
  if constexpr (kGates == 1) {
    const float sum = input(0) + dots[0];
    hidden = params.cell == Cell::kTanh ? tanhf(sum) : sum < 0 ? 0 : sum;
  } else if constexpr (kGates == 3) {
    const float earlier = __ldcg(row.earlier_hidden + unit);
    const float reset = Logistic(input(1) + dots[1] + more(1));
    if (params.only_resets) {
      row.cell[unit] = reset * earlier;
      return;
    }
    const float update = Logistic(input(0) + dots[0] + more(0));
    const float factor = params.cell == Cell::kGru ? 1 : reset;
    hidden = (1 - update) * tanhf(input(2) + factor * (dots[2] + more(2))) +
             update * earlier;
  } else {
    const float earlier = __ldcg(row.earlier_cell + unit);
    const float cell =
        Logistic(input(2) + dots[2] + more(2) * earlier) * earlier +
        Logistic(input(0) + dots[0] + more(0) * earlier) *
            tanhf(input(3) + dots[3]);
    row.cell[unit] = cell;
    hidden = Logistic(input(1) + dots[1] + more(1) * cell) * tanhf(cell);
  }
  row.hidden[unit] = row.last_hidden[unit] = hidden;
}

// For a row's hidden state. The whole warp calls it.
__device__ Quantizer QuantizerOf(const Row& row, int64_t hidden) {
  Reach reach;
#pragma unroll 4
  for (int64_t k = threadIdx.x % kWarpSize; k < hidden; k += kWarpSize)
    reach.Add(__ldcg(row.earlier_hidden + k));
  return Quantizer({CombineLanes(reach.above, kWarpSize, LargerOf()),
                    CombineLanes(reach.below, kWarpSize, LargerOf())});
}

template <int kGates, bool kQuantizes = false>
__global__ void Recur(const std::byte* input, const std::byte* weights,
                      const std::byte* extra, const std::byte* lengths,
                      const std::byte* initial, std::byte* output,
                      const __grid_constant__ Params params) {
  const int lane = threadIdx.x % kWarpSize;
  const int64_t hidden = params.hidden;
  const int64_t warp = GlobalThreadIndex() / kWarpSize;
  int64_t group = warp;
  const int64_t unit = TakeRemainder(group, hidden);
  const int64_t direction = TakeRemainder(group, params.directions);
  const int rows = min(params.batch - group * kRows, int64_t{kRows});
  const int bytes = params.weight_type == DataType::kFloat32 ? 4 : 2;
  weights += params.weights_start +
             (direction * kGates * hidden + unit) * hidden * bytes;
  AwaitPredecessorFirst();
  if (warp >= params.warps) return;

  const auto row_at = [&](int i) {
    return Row(params, lengths, &At<float>(initial + params.initial_start),
               &At<float>(output + params.output_start), direction,
               group * kRows + min(i, rows - 1));
  };
  const Row all[kRows] = {row_at(0), row_at(1), row_at(2), row_at(3)};
  const bool takes_reset =
      kGates == 3 && params.cell == Cell::kGru && !params.only_resets;
  const auto quantizer_at = [&](int i) {
    return kQuantizes && i < rows ? QuantizerOf(all[i], hidden)
                                  : Quantizer(Reach());
  };
  const Quantizer quantizers[kRows] = {quantizer_at(0), quantizer_at(1),
                                       quantizer_at(2), quantizer_at(3)};
  float sums[kRows][kGates] = {};
#pragma unroll 4
  for (int64_t k = lane; k < hidden; k += kWarpSize) {
    float w[kGates];
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate)
      w[gate] = LoadFloat(weights + (gate * hidden * hidden + k) * bytes,
                          params.weight_type);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      float h = i < rows ? __ldcg(all[i].earlier_hidden + k) : 0;
      if (kQuantizes && i < rows)
        h = (quantizers[i].Level(h) - quantizers[i].zero) * quantizers[i].scale;
      const float reset = takes_reset && i < rows ? __ldcg(all[i].cell + k) : h;
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate)
        sums[i][gate] += w[gate] * (gate == 2 ? reset : h);
    }
  }
  float dots[kGates] = {};
#pragma unroll
  for (int i = 0; i < kRows * kGates; ++i) {
    const float sum =
        CombineLanes(sums[i / kGates][i % kGates], kWarpSize, SumOf());
    if (lane == i / kGates) dots[i % kGates] = sum;
  }
  if (lane >= rows) return;

  const Row row = row_at(lane);
  if (row.has_ended) {
    row.hidden[unit] = 0;
    if (params.step == 0) row.last_hidden[unit] = row.cell[unit] = 0;
    return;
  }
  const int64_t place =
      (row.time * params.batch + group * kRows + lane) * params.directions +
      direction;
  Update(
      params, row, unit,
      &At<float>(input + params.input_start) + place * kGates * hidden + unit,
      reinterpret_cast<const float*>(extra + params.extra_start) +
          direction * 3 * hidden + unit,
      dots);
}

}  // namespace

RecurrenceKernel RecurrenceKernelFor(Cell cell, bool quantizes) {
  if (GateCount(cell) == 4) return quantizes ? Recur<4, true> : Recur<4>;
  return GateCount(cell) == 3 ? Recur<3> : Recur<1>;
}

}  // namespace graphlease::kernels
