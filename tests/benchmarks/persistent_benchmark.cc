// Times large 16-bit products with their epilogues on each path: the
// measurements behind src/kernels/matmul/sm90_persistent_tiling.cc.
//
//   persistent_benchmark [--sweep] [MxNxK[:LETTERS[:SIDE]]...]
//
// All have a bias. The letters are `t` for a transposed b, `g`, `s` or `u` for
// GELU, SiLU or ReLU, `r` for a residual, `c` for a scale of the columns, `x`
// for a gate and `f` for an fp32 result. With SIDE, the rows of a are the 3 x 3
// windows of square images. --sweep adds every tiling of the persistent kernel.

#include <cmath>
#include <cstdint>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "src/base/status_macros.h"
#include "src/kernels/image/im2col.h"
#include "src/kernels/matmul/paths.h"
#include "src/kernels/matmul/sm90_persistent_tiling.h"
#include "tests/benchmarks/comparison_main.h"
#include "tests/benchmarks/graph_timer.h"

namespace graphlease::kernels {
namespace {

constexpr DataType kType = DataType::kFloat16;
constexpr int kLaunches0 = 3;
const int kLaunches =
    getenv("GL_LONG") ? atoi(getenv("GL_LONG")) : kLaunches0;  // TEMP
constexpr size_t kTensorBytes = size_t{640} << 20;
enum Tensor { kA, kResidual, kOutput, kWeights, kEnd };

struct Case {
  MatMul matmul;
  ImageWindows windows;
};

absl::StatusOr<Case> Parse(std::string_view text) {
  std::vector<std::string> parts = absl::StrSplit(std::string(text), ':');
  parts.resize(3);
  const std::vector<std::string> extents = absl::StrSplit(parts[0], 'x');
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t side = 0;
  constexpr int64_t kMost = 1 << 20;
  if (extents.size() != 3 || !absl::SimpleAtoi(extents[0], &m) ||
      !absl::SimpleAtoi(extents[1], &n) || !absl::SimpleAtoi(extents[2], &k) ||
      std::min({m, n, k}) < 1 || std::max({m, n, k}) > kMost || n % 16 != 0 ||
      k % 8 != 0 ||
      4 * std::max({m * n, n * k, m * k / 2}) > int64_t{kTensorBytes} ||
      (!parts[2].empty() &&
       (!absl::SimpleAtoi(parts[2], &side) || side < 1 || side > kMost ||
        m % (side * side) != 0 || k % (9 * 64) != 0))) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", std::string(text), "' is not of the form 8192x768x576[:tr[:32]]"));
  }
  const auto has = [&](char letter) {
    return parts[1].find(letter) != std::string::npos;
  };
  const DataType result = has('f') ? DataType::kFloat32 : kType;
  MatMul matmul = {.a = DenseView(kA, kType, {m, k}),
                   .b = DenseView(kWeights, kType, {k, n}),
                   .alpha = 1 / std::sqrt(static_cast<float>(k)),
                   .bias = DenseView(kWeights, result, {n}),
                   .out = DenseView(kOutput, result, {m, has('x') ? n / 2 : n}),
                   .gating = has('x') ? Gating::kFirstHalf : Gating::kNone};
  if (has('t')) matmul.b.strides = {1, k};
  if (has('g')) matmul.activation = Activation::kGelu;
  if (has('s')) matmul.activation = Activation::kSilu;
  if (has('u')) matmul.activation = Activation::kRelu;
  if (has('r')) matmul.residual = DenseView(kResidual, result, {m, n});
  if (has('c')) matmul.scale = *matmul.bias;
  if (side == 0) return Case{matmul};
  const Dims image = {m / (side * side), side, side, k / 9};
  const WindowAxis axis = {.taps = 3, .pad_before = 1, .pad_after = 1};
  return Case{matmul,
              WindowsOf(DenseView(kA, kType, image), {axis, axis}, image)};
}

class Benchmark {
 public:
  absl::Status Start() {
    GL_RETURN_IF_ERROR(timer_.Start(kEnd * kTensorBytes));
    return timer_.Fill(kType);
  }

  absl::Status Compare(const std::string& name, bool sweep) {
    GL_ASSIGN_OR_RETURN(const Case parsed, Parse(name));
    const MatMul& matmul = parsed.matmul;
    MatMulProblem problem;
    GL_RETURN_IF_ERROR(timer_.RunEagerly([&](Recorder& recorder) {
      Frame frame(recorder, timer_.device());
      AddBuffers(frame);
      problem = ProblemOf(frame, matmul, *ProductOf(frame, matmul));
      return absl::OkStatus();
    }));
    if (parsed.windows.images == 0) {
      GL_RETURN_IF_ERROR(Report(name + ",launch", [&](Frame& frame) {
        return Launch(frame, matmul);
      }));
      // Without what it would leave to a second kernel.
      MatMul bare = matmul;
      bare.activation = Activation::kNone;
      bare.out = DenseView(kOutput, bare.out.type, {problem.m, problem.n});
      GL_RETURN_IF_ERROR(Report(name + ",bare cublas", [&](Frame& frame) {
        return LaunchOnCublas(frame, bare, *ProductOf(frame, bare));
      }));
    }
    if (!sweep) return absl::OkStatus();
    for (const WarpgroupTiling& tiling :
         PersistentTilings(problem, timer_.device())) {
      if (getenv("GL_LONG") && tiling.rows * tiling.columns < 16384)
        continue;  // TEMP
      GL_RETURN_IF_ERROR(Report(
          absl::StrCat(name, ",", tiling.rows, " ", tiling.columns, " ",
                       tiling.row_blocks),
          [&](Frame& frame) {
            return LaunchOnWarpgroups(frame, matmul, *ProductOf(frame, matmul),
                                      tiling, parsed.windows);
          }));
    }
    return absl::OkStatus();
  }

 private:
  void AddBuffers(Frame& frame) const {
    for (int tensor = 0; tensor < kWeights; ++tensor)
      frame.AddOutput({timer_.memory() + tensor * kTensorBytes, kTensorBytes});
    frame.AddConstant(
        {timer_.memory() + kWeights * kTensorBytes, kTensorBytes});
  }

  absl::Status Report(const std::string& label,
                      const std::function<absl::Status(Frame&)>& launch) {
    GL_ASSIGN_OR_RETURN(const GraphTimer::Timing timing,
                        timer_.Time([&](Recorder& recorder) -> absl::Status {
                          Frame frame(recorder, timer_.device());
                          AddBuffers(frame);
                          for (int i = 0; i < kLaunches; ++i)
                            GL_RETURN_IF_ERROR(launch(frame));
                          return absl::OkStatus();
                        }));
    std::cout << label << ',' << timing.microseconds / kLaunches << '\n'
              << std::flush;
    return absl::OkStatus();
  }

  GraphTimer timer_;
};

}  // namespace
}  // namespace graphlease::kernels

int main(int argc, char** argv) {
  namespace kernels = graphlease::kernels;
  return kernels::ComparisonMain<kernels::Benchmark>(
      {argv + 1, argv + argc},
      {"16384x3072x768:g", "16384x768x3072:r", "2048x16384x2048:tsx",
       "100352x256x64:tru", "25088x128x1152:tu:28"},
      kernels::Parse, "product,path,microseconds");
}
