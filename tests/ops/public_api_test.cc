#include "graphlease/ops/cublas.h"
#include "graphlease/ops/matmul.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/reference.h"

namespace graphlease::test {
namespace {

using testing::HasSubstr;
using PublicOpsTest = KernelTest;

constexpr int kM = 19;
constexpr int kN = 24;
constexpr int kK = 40;

// Stages every operand for `call`, which takes the inputs and the one output.
template <typename T, typename Call>
auto Staged(Call call) {
  return [call](Frame& frame, const Inputs& in,
                const Outputs& out) -> absl::Status {
    Recorder& recorder = frame.recorder();
    std::vector<const T*> inputs;
    for (const View& input : in) {
      GL_ASSIGN_OR_RETURN(inputs.emplace_back(),
                          recorder.Stage(frame.Read(input).As<T>()));
    }
    GL_ASSIGN_OR_RETURN(T* const output,
                        recorder.Stage(frame.Write(out[0]).As<T>()));
    return call(recorder, inputs, output);
  };
}

template <typename T>
KernelCase LayerCase(DataType type) {
  return {
      {{DenseLayout(type, {kM, kK})},
       {DenseLayout(type, {kK, kN})},
       {DenseLayout(type, {kN})}},
      {DenseLayout(type, {kM, kN})},
      Staged<T>([](Recorder& r, const std::vector<const T*>& in, T* out) {
        return ops::MatMul(
            r, {in[0], kM, kK}, {in[1], kK, kN}, {out, kM, kN},
            {.bias = in[2], .activation = ops::Activation::kRelu});
      }),
      [](const std::vector<Values>& in) {
        return std::vector<Values>{Multiply({1, kM, kN, kK}, in[0], in[1], 1,
                                            in[2], {}, ops::Activation::kRelu)};
      }};
}

TEST_F(PublicOpsTest, MatMulRunsALayerInEachType) {
  ExpectMatchesReference(LayerCase<float>(kF32));
  ExpectMatchesReference(LayerCase<__half>(kF16));
  ExpectMatchesReference(LayerCase<__nv_bfloat16>(kBF16));
}

TEST_F(PublicOpsTest, MatMulTakesBatchesTransposesAndAResidual) {
  static constexpr int kPitch = kM + 5;
  ExpectMatchesReference(
      {{{{kF32, 0, {3, kM, kK}, {kK * kPitch, 1, kPitch}}},
        {{kF32, 0, {3, kK, kN}, {0, 1, kK}}},
        {DenseLayout(kF32, {3, kM, kN})}},
       {DenseLayout(kF32, {3, kM, kN})},
       Staged<float>(
           [](Recorder& r, const std::vector<const float*>& in, float* out) {
             return ops::MatMul(r, {in[0], kK, kM, 3, kPitch}, {in[1], kN, kK},
                                {out, kM, kN, 3},
                                {.transpose_a = true,
                                 .transpose_b = true,
                                 .alpha = 0.25F,
                                 .residual = {{in[2], kM, kN, 3}}});
           }),
       [](const std::vector<Values>& in) {
         return std::vector<Values>{
             Multiply({3, kM, kN, kK}, in[0], in[1], 0.25, {}, in[2])};
       }});
}

TEST_F(PublicOpsTest, MatMulAccumulatesIntoItsOutput) {
  KernelCase twice = LayerCase<float>(kF32);
  twice.launch = Staged<float>([](Recorder& r,
                                  const std::vector<const float*>& in,
                                  float* out) {
    const ops::Matrix<float> sum = {out, kM, kN};
    GL_RETURN_IF_ERROR(ops::MatMul(r, {in[0], kM, kK}, {in[1], kK, kN}, sum));
    return ops::MatMul(r, {in[0], kM, kK}, {in[1], kK, kN}, sum,
                       {.residual = sum});
  });
  twice.reference = [](const std::vector<Values>& in) {
    return std::vector<Values>{Multiply({1, kM, kN, kK}, in[0], in[1], 2)};
  };
  ExpectMatchesReference(twice);
}

TEST_F(PublicOpsTest, MatMulNamesTheMatrixThatIsWrong) {
  const auto refusal = [&](auto change) {
    return session_.RunEagerly([&](Recorder& r) -> absl::Status {
      GL_ASSIGN_OR_RETURN(float* const memory, r.Scratch<float>(48));
      ops::Matrix<float> a = {memory, 4, 4};
      ops::Matrix<float> b = {memory + 16, 4, 4};
      change(a, b);
      return ops::MatMul(r, a, b, {memory + 32, 4, 4});
    });
  };
  constexpr absl::StatusCode kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_THAT(refusal([](auto&, auto& b) { b.rows = 3; }),
              StatusIs(kInvalid, HasSubstr("`b` is 3 x 4")));
  EXPECT_THAT(refusal([](auto& a, auto&) { a.data = nullptr; }),
              StatusIs(kInvalid, HasSubstr("`a` is null")));
  EXPECT_THAT(refusal([](auto& a, auto&) { a.row_stride = 3; }),
              StatusIs(kInvalid, HasSubstr("row stride of 3")));
  EXPECT_THAT(refusal([](auto& a, auto&) { a.batch = 2; }),
              StatusIs(kInvalid, HasSubstr("batch of 2")));
  EXPECT_THAT(refusal([](auto&, auto& b) { b.data += 16; }),
              StatusIs(kInvalid, HasSubstr("also an input")));
}

TEST_F(PublicOpsTest, CublasHandleIsReadyWhateverItsLastUserDid) {
  KernelCase gemm = LayerCase<float>(kF32);
  gemm.launch =
      Staged<float>([](Recorder& r, const std::vector<const float*>& in,
                       float* out) -> absl::Status {
        GL_ASSIGN_OR_RETURN(cublasHandle_t handle, ops::CublasHandle(r));
        const float one = 1;
        const float zero = 0;
        EXPECT_EQ(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, kN, kM, kK,
                              &one, in[1], kN, in[0], kK, &zero, out, kN),
                  CUBLAS_STATUS_SUCCESS);
        cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
        cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH);
        return absl::OkStatus();
      });
  gemm.reference = [](const std::vector<Values>& in) {
    return std::vector<Values>{Multiply({1, kM, kN, kK}, in[0], in[1])};
  };
  ExpectMatchesReference(gemm);
}

TEST_F(PublicOpsTest, MatMulNeedsNoEagerCall) {
  EXPECT_OK(session_.Capture(0, [](Recorder& r) -> absl::Status {
    GL_ASSIGN_OR_RETURN(float* const memory, r.Scratch<float>(128));
    return ops::MatMul(r, {memory, 8, 8}, {memory, 8, 8}, {memory + 64, 8, 8});
  }));
  EXPECT_OK(session_.Replay(0));
  EXPECT_OK(session_.Synchronize());
}

}  // namespace
}  // namespace graphlease::test
