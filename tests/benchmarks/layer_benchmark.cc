// Times a stack of 16-bit encoder layers as one graph, with each way to compute
// one of a layer's products: the measurements behind the rules in
// src/kernels/matmul/sm90_tiling.cc. How fast a product is depends on its
// neighbours, whose loads it overlaps and whose shared memory it competes for.
//
//   layer_benchmark [--sweep] [BATCHxTOKENSxWIDTHxHEADS[:t]...]
//
// `t` transposes every weight, and not only the merged first. Each line of CSV
// gives the microseconds of a whole layer, with its other products as Launch()
// computes them. --sweep adds the likeliest tilings of the warpgroup kernel.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "src/base/status_macros.h"
#include "src/kernels/attention/attention.h"
#include "src/kernels/matmul/paths.h"
#include "src/kernels/norm/norm.h"
#include "tests/benchmarks/comparison_main.h"
#include "tests/benchmarks/graph_timer.h"

namespace graphlease::kernels {
namespace {

constexpr DataType kType = DataType::kFloat16;
constexpr int kLayers = 6;
constexpr int kProducts = 4;
constexpr size_t kSweptTilings = 40;
constexpr size_t kWeightBytes = size_t{512} << 20;
constexpr size_t kTensorBytes = size_t{128} << 20;
enum Tensor { kMask, kHidden, kHeads, kContext, kBranch, kMiddle, kWide, kEnd };

using Path = std::function<absl::Status(Frame&, const MatMul&)>;

absl::Status ByTheRule(Frame& frame, const MatMul& matmul) {
  return Launch(frame, matmul);
}

absl::Status OnCublas(Frame& frame, const MatMul& matmul) {
  return LaunchOnCublas(frame, matmul, *ProductOf(frame, matmul));
}

struct Shape {
  int64_t batch = 0;
  int64_t tokens = 0;
  int64_t width = 0;
  int64_t heads = 0;
  bool transposed = false;
};

absl::StatusOr<Shape> Parse(std::string_view text) {
  Shape shape = {.transposed = text.ends_with(":t")};
  const std::vector<std::string> extents = absl::StrSplit(
      std::string(text.substr(0, text.size() - (shape.transposed ? 2 : 0))),
      'x');
  bool valid = extents.size() == 4;
  auto extent = extents.begin();
  for (int64_t* value :
       {&shape.batch, &shape.tokens, &shape.width, &shape.heads}) {
    valid = valid && absl::SimpleAtoi(*extent++, value) && *value >= 1 &&
            *value <= 4096;
  }
  if (valid && shape.width % (8 * shape.heads) == 0) return shape;
  return absl::InvalidArgumentError(absl::StrCat(
      "'", std::string(text), "' is not of the form 1x128x768x12[:t]"));
}

class Benchmark {
 public:
  absl::Status Start() {
    GL_RETURN_IF_ERROR(timer_.Start(kWeightBytes + kEnd * kTensorBytes));
    return timer_.Fill(kType);
  }

  absl::Status Compare(const std::string& name, bool sweep) {
    GL_ASSIGN_OR_RETURN(shape_, Parse(name));
    paths_.fill(ByTheRule);
    // It also checks the extents against the buffers.
    GL_RETURN_IF_ERROR(Report(name + ",all,launch"));
    for (int index = 0; index < kProducts; ++index) {
      const MatMul matmul = Product(0, index);
      MatMulProblem problem;
      GL_RETURN_IF_ERROR(timer_.RunEagerly([&](Recorder& recorder) {
        const Frame frame(recorder, timer_.device());
        problem = ProblemOf(frame, matmul, *ProductOf(frame, matmul));
        return absl::OkStatus();
      }));
      const std::string label =
          absl::StrCat(name, ",", problem.m, "x", problem.n, "x", problem.k,
                       problem.b_transposed ? ":t," : ",");
      paths_[index] = OnCublas;
      GL_RETURN_IF_ERROR(Report(label + "cublas"));
      if (sweep) GL_RETURN_IF_ERROR(Sweep(label, problem, paths_[index]));
      paths_[index] = ByTheRule;
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Sweep(const std::string& label, const MatMulProblem& problem,
                     Path& path) {
    std::vector<WarpgroupTiling> tilings =
        CandidateWarpgroupTilings(problem, timer_.device());
    tilings.resize(std::min(tilings.size(), kSweptTilings));
    for (const WarpgroupTiling& tiling : tilings) {
      path = [tiling](Frame& frame, const MatMul& matmul) {
        return LaunchOnWarpgroups(frame, matmul, *ProductOf(frame, matmul),
                                  tiling);
      };
      GL_RETURN_IF_ERROR(
          Report(absl::StrCat(label, tiling.rows, " ", tiling.columns, " ",
                              tiling.k_blocks, " ", tiling.slots)));
    }
    return absl::OkStatus();
  }

  // The buffers are the tensors in their order, and then the weights.
  void AddBuffers(Frame& frame) const {
    std::byte* const tensors = timer_.memory() + kWeightBytes;
    for (int tensor = 0; tensor < kEnd; ++tensor)
      frame.AddOutput({tensors + tensor * kTensorBytes, kTensorBytes});
    frame.AddConstant({timer_.memory(), kWeightBytes});
  }

  View Rows(Tensor tensor, int64_t widths = 1) const {
    return DenseView(tensor, kType,
                     {shape_.batch * shape_.tokens, widths * shape_.width});
  }

  // In a layer's weights, counted in rows of its width.
  View Weight(int layer, int64_t row, const Dims& dims) const {
    View weight = DenseView(kEnd, kType, dims);
    weight.offset = (layer * (12 * shape_.width + 16) + row) * shape_.width;
    return weight;
  }
  View Vector(int layer, int index, int64_t widths = 1) const {
    return Weight(layer, 12 * shape_.width + index, {widths * shape_.width});
  }

  MatMul Product(int layer, int index) const {
    struct Form {
      Tensor from;
      Tensor to;
      int64_t k_widths;
      int64_t n_widths;
      int64_t squares_before;
    };
    constexpr Form kForms[kProducts] = {{kHidden, kHeads, 1, 3, 0},
                                        {kContext, kBranch, 1, 1, 3},
                                        {kMiddle, kWide, 1, 4, 4},
                                        {kWide, kBranch, 4, 1, 8}};
    const Form& form = kForms[index];
    const int64_t k = form.k_widths * shape_.width;
    View b = Weight(layer, form.squares_before * shape_.width,
                    {k, form.n_widths * shape_.width});
    if (index == 0 || shape_.transposed) b.strides = {1, k};
    MatMul matmul = {
        .a = Rows(form.from, form.k_widths),
        .b = b,
        .alpha = 1 / std::sqrt(static_cast<float>(k)),
        .activation = form.to == kWide ? Activation::kGelu : Activation::kNone,
        .out = Rows(form.to, form.n_widths),
        .may_approximate_gelu = true};
    if (form.n_widths > 1)
      matmul.bias = Vector(layer, 2 * index, form.n_widths);
    return matmul;
  }

  absl::Status Multiply(Frame& frame, int layer, int index) const {
    const View next =
        Product(layer + (index + 1) / kProducts, (index + 1) % kProducts).b;
    frame.upcoming = {
        timer_.memory() + next.offset * SizeOf(kType),
        static_cast<size_t>(ElementCount(next.dims) * SizeOf(kType))};
    return paths_[index](frame, Product(layer, index));
  }

  absl::Status Attend(Frame& frame) const {
    const auto [batch, tokens, width, heads, transposed] = shape_;
    const int64_t size = width / heads;
    const auto split = [&](Tensor tensor, int64_t offset, int64_t pitch) {
      return View{tensor,
                  kType,
                  offset,
                  {batch, heads, tokens, size},
                  {tokens * pitch, size, pitch, 1}};
    };
    const View mask = {
        kMask, kType, 0, {batch, heads, tokens, tokens}, {tokens, 0, 0, 1}};
    return Launch(frame,
                  Attention{.q = split(kHeads, 0, 3 * width),
                            .k = split(kHeads, width, 3 * width),
                            .v = split(kHeads, 2 * width, 3 * width),
                            .scale = 1 / std::sqrt(static_cast<float>(size)),
                            .mask = mask,
                            .out = split(kContext, 0, width)});
  }

  absl::Status Normalize(Frame& frame, int layer, int first_vector,
                         Tensor residual, Tensor to) const {
    View bias = Vector(layer, first_vector);
    bias.dims = Rows(to).dims;
    bias.strides = {0, 1};
    return Launch(frame,
                  Norm{.addends = {{bias}, {Rows(kBranch)}, {Rows(residual)}},
                       .scale = Vector(layer, first_vector + 1),
                       .shift = Vector(layer, first_vector + 2),
                       .out = Rows(to)});
  }

  absl::Status RunLayers(Recorder& recorder) const {
    Frame frame(recorder, timer_.device());
    AddBuffers(frame);
    for (int layer = 0; layer < kLayers; ++layer) {
      GL_RETURN_IF_ERROR(Multiply(frame, layer, 0));
      GL_RETURN_IF_ERROR(Attend(frame));
      GL_RETURN_IF_ERROR(Multiply(frame, layer, 1));
      GL_RETURN_IF_ERROR(Normalize(frame, layer, 8, kHidden, kMiddle));
      GL_RETURN_IF_ERROR(Multiply(frame, layer, 2));
      GL_RETURN_IF_ERROR(Multiply(frame, layer, 3));
      GL_RETURN_IF_ERROR(Normalize(frame, layer, 11, kMiddle, kHidden));
    }
    return absl::OkStatus();
  }

  absl::Status Report(const std::string& label) {
    GL_ASSIGN_OR_RETURN(
        const GraphTimer::Timing timing,
        timer_.Time([&](Recorder& recorder) { return RunLayers(recorder); }));
    std::cout << label << ',' << timing.microseconds / kLayers << '\n'
              << std::flush;
    return absl::OkStatus();
  }

  GraphTimer timer_;
  Shape shape_;
  std::array<Path, kProducts> paths_;
};

}  // namespace
}  // namespace graphlease::kernels

int main(int argc, char** argv) {
  namespace kernels = graphlease::kernels;
  return kernels::ComparisonMain<kernels::Benchmark>(
      {argv + 1, argv + argc}, {"1x128x384x12", "1x128x768x12", "8x128x768x12"},
      kernels::Parse, "shape,product,path,microseconds");
}
