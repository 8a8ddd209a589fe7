// Times the tiled product beside cuBLASLt: the measurements behind the rules in
// src/kernels/matmul/sm80_tiling.cc. As in a model, each product of a graph
// waits for the last one and has weights of its own.
//
//   matmul_benchmark [--sweep] [MODE:[BATCHx]MxNxK[:t][:gelu]...]
//
// MODE is fp16, bf16, tf32 or fp32, and `t` transposes b. Each problem gives a
// line of CSV for cuBLASLt, for the chosen tiling and for what Launch() does;
// --sweep adds one for every candidate tiling.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "graphlease/graphlease.h"
#include "src/base/status_macros.h"
#include "src/kernels/matmul/paths.h"
#include "tests/benchmarks/comparison_main.h"
#include "tests/benchmarks/graph_timer.h"

namespace graphlease::kernels {
namespace {

constexpr int kChainLength = 24;
constexpr size_t kWeightBytes = size_t{512} << 20;
constexpr size_t kTensorBytes = size_t{64} << 20;

using Path = std::function<absl::Status(Frame&, const MatMul&)>;

absl::StatusOr<MatMulProblem> Parse(const std::string& text) {
  absl::Status malformed = absl::InvalidArgumentError(absl::StrCat(
      "'", text, "' is not of the form fp16:128x768x768[:t][:gelu]"));
  const std::vector<std::string> fields = absl::StrSplit(text, ':');
  const std::string& mode = fields[0];
  if (fields.size() < 2 ||
      (mode != "fp16" && mode != "bf16" && mode != "tf32" && mode != "fp32"))
    return malformed;
  MatMulProblem problem = {.allow_tf32 = mode == "tf32"};
  if (mode == "fp16") problem.type = DataType::kFloat16;
  if (mode == "bf16") problem.type = DataType::kBFloat16;
  for (size_t i = 2; i < fields.size(); ++i) {
    if (fields[i] != "t" && fields[i] != "gelu") return malformed;
    (fields[i] == "t" ? problem.b_transposed : problem.second_pass) = true;
  }
  std::vector<std::string> extents = absl::StrSplit(fields[1], 'x');
  if (extents.size() == 3) extents.insert(extents.begin(), "1");
  if (extents.size() != 4) return malformed;
  auto extent = extents.begin();
  for (int64_t* value : {&problem.batch, &problem.m, &problem.n, &problem.k}) {
    if (!absl::SimpleAtoi(*extent++, value) || *value < 1 || *value > 1 << 20)
      return malformed;
  }
  return problem;
}

std::vector<std::string> DefaultProblems() {
  std::vector<std::string> problems;
  for (const char* mode : {"fp16", "tf32", "fp32"}) {
    for (const int m : {1, 16, 64, 128, 256, 512, 1024}) {
      for (const int width : {256, 512, 1024, 2048}) {
        problems.push_back(absl::StrCat(mode, ":", m, "x", width, "x", width));
        problems.push_back(
            absl::StrCat(mode, ":", m, "x", 4 * width, "x", width, ":gelu"));
        problems.push_back(
            absl::StrCat(mode, ":", m, "x", width, "x", 4 * width));
      }
    }
  }
  return problems;
}

class Benchmark {
 public:
  absl::Status Start() {
    GL_RETURN_IF_ERROR(timer_.Start(kWeightBytes + 2 * kTensorBytes));
    weights_ = timer_.memory();
    input_ = weights_ + kWeightBytes;
    output_ = input_ + kTensorBytes;
    return absl::OkStatus();
  }

  absl::Status Compare(const std::string& name, bool sweep) {
    GL_ASSIGN_OR_RETURN(problem_, Parse(name));
    if (std::exchange(filled_with_, problem_.type) != problem_.type)
      GL_RETURN_IF_ERROR(timer_.Fill(problem_.type));
    std::vector<MatMulTiling> candidates;
    std::optional<MatMulTiling> chosen;
    GL_RETURN_IF_ERROR(
        timer_.RunEagerly([&](Recorder& recorder) -> absl::Status {
          Frame frame(recorder, timer_.device());
          const MatMul matmul = Link(frame, 0);
          // It also checks the extents against the buffers.
          GL_RETURN_IF_ERROR(Launch(frame, matmul));
          if (!SuitsTiles(frame, matmul, *ProductOf(frame, matmul)))
            return absl::OkStatus();
          if (sweep) candidates = CandidateTilings(problem_, timer_.device());
          chosen = ChooseTiling(problem_, timer_.device());
          return absl::OkStatus();
        }));

    expected_.clear();
    GL_RETURN_IF_ERROR(
        Report(name + ",cublas,", [](Frame& frame, const MatMul& matmul) {
          return LaunchOnCublas(frame, matmul, *ProductOf(frame, matmul));
        }));
    if (chosen.has_value())
      GL_RETURN_IF_ERROR(Report(name + ",chosen,", *chosen));
    for (const MatMulTiling& tiling : candidates) {
      GL_RETURN_IF_ERROR(Report(name + ",candidate,", tiling));
    }
    return Report(name + ",launch,", [](Frame& frame, const MatMul& matmul) {
      return Launch(frame, matmul);
    });
  }

 private:
  // One product of the chain.
  MatMul Link(Frame& frame, int index) const {
    const MatMulProblem& p = problem_;
    frame.options().allow_tf32 = p.allow_tf32;
    const BufferId input = frame.AddInput({input_, kTensorBytes});
    const BufferId output = frame.AddOutput({output_, kTensorBytes});
    View b = DenseView(frame.AddConstant({weights_, kWeightBytes}), p.type,
                       {p.batch, p.k, p.n});
    if (p.b_transposed) b.strides = {p.k * p.n, 1, p.k};
    const int64_t count = ElementCount(b.dims);
    b.offset = count * (index % std::max<int64_t>(
                                    1, kWeightBytes / SizeOf(p.type) / count));
    return {.a = DenseView(input, p.type, {p.batch, p.m, p.k}),
            .b = b,
            .alpha = 1 / std::sqrt(static_cast<float>(p.k)),
            .bias = DenseView(input, p.type, {p.n}),
            .activation = p.second_pass ? Activation::kGelu : Activation::kNone,
            .out = DenseView(output, p.type, {p.batch, p.m, p.n}),
            .may_approximate_gelu = true};
  }

  size_t OutputBytes() const {
    return problem_.batch * problem_.m * problem_.n * SizeOf(problem_.type);
  }

  // The largest difference from the first path's output, over its last rows.
  absl::StatusOr<float> Difference() {
    std::vector<std::byte> tail(std::min<size_t>(OutputBytes(), 32768));
    GL_RETURN_IF_ERROR(timer_.Copy(
        tail.data(), output_ + OutputBytes() - tail.size(), tail.size()));
    if (expected_.empty()) expected_ = tail;
    const auto read = [&](const std::byte& at) -> float {
      if (problem_.type == DataType::kFloat16)
        return reinterpret_cast<const __half&>(at);
      if (problem_.type == DataType::kBFloat16)
        return reinterpret_cast<const __nv_bfloat16&>(at);
      return reinterpret_cast<const float&>(at);
    };
    float largest = 0;
    for (size_t at = 0; at < tail.size(); at += SizeOf(problem_.type)) {
      const float difference = std::abs(read(tail[at]) - read(expected_[at]));
      if (difference > largest || std::isnan(difference)) largest = difference;
    }
    return largest;
  }

  absl::Status Report(const std::string& label, const MatMulTiling& tiling) {
    return Report(absl::StrCat(label, tiling.warp_rows, " ", tiling.row_warps,
                               " ", tiling.column_warps, " ", tiling.k_warps,
                               " ", tiling.k_blocks, " ", tiling.stage_bytes,
                               " ", tiling.slots),
                  [&](Frame& frame, const MatMul& matmul) {
                    return LaunchTiled(frame, matmul, *ProductOf(frame, matmul),
                                       tiling);
                  });
  }

  absl::Status Report(const std::string& label, const Path& path) {
    GL_RETURN_IF_ERROR(timer_.RunEagerly([&](Recorder& recorder) {
      Frame frame(recorder, timer_.device());
      return path(frame, Link(frame, 0));
    }));
    GL_RETURN_IF_ERROR(timer_.Spoil(output_, OutputBytes()));
    const auto chain = [&](Recorder& recorder) -> absl::Status {
      Frame frame(recorder, timer_.device());
      for (int i = 0; i < kChainLength; ++i)
        GL_RETURN_IF_ERROR(path(frame, Link(frame, i)));
      return absl::OkStatus();
    };
    GL_ASSIGN_OR_RETURN(const GraphTimer::Timing timing, timer_.Time(chain));
    GL_ASSIGN_OR_RETURN(const float difference, Difference());
    std::cout << label << ',' << timing.microseconds / kChainLength << ','
              << timing.nodes / kChainLength << ',' << difference << '\n'
              << std::flush;
    return absl::OkStatus();
  }

  GraphTimer timer_;
  std::byte* weights_ = nullptr;
  std::byte* input_ = nullptr;
  std::byte* output_ = nullptr;
  std::optional<DataType> filled_with_;
  MatMulProblem problem_;
  std::vector<std::byte> expected_;
};

}  // namespace
}  // namespace graphlease::kernels

int main(int argc, char** argv) {
  namespace kernels = graphlease::kernels;
  return kernels::ComparisonMain<kernels::Benchmark>(
      {argv + 1, argv + argc}, kernels::DefaultProblems(), kernels::Parse,
      "problem,path,tiling,microseconds,nodes,difference");
}
