// cuBLAS in sessions that share, branch, loop, validate, and come and go.

#include <algorithm>
#include <bit>
#include <optional>

#include "graphlease/ops/cublas.h"
#include "graphlease/ops/matmul.h"
#include "src/base/status_macros.h"
#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

// The width at which the tests multiply, and a depth that makes cuBLAS split
// the sum and use its workspace.
constexpr int kWidth = 32;
constexpr int kDepth = 4096;

enum class Library { kCublas, kCublasLt };
constexpr Library kLibraries[] = {Library::kCublas, Library::kCublasLt};

// Filled with one small integer, so that every product is exact.
class Floats {
 public:
  Floats(int count, float value)
      : buffer_(Ints(count, std::bit_cast<int>(value))), count_(count) {}

  float* get() const { return reinterpret_cast<float*>(buffer_.get()); }
  void Fill(float value) const {
    buffer_.Write(Ints(count_, std::bit_cast<int>(value)));
  }
  // Nothing unless all elements are equal.
  std::optional<float> Value() const {
    const Ints bits = buffer_.Read();
    if (std::ranges::count(bits, bits[0]) != count_) return std::nullopt;
    return std::bit_cast<float>(bits[0]);
  }

 private:
  DeviceBuffer buffer_;
  int count_;
};

// y += x * x', where x is kWidth x depth.
absl::Status AddProduct(Recorder& recorder, Library library, const float* x,
                        float* y, int depth) {
  if (library == Library::kCublasLt) {
    const ops::Matrix<float> sum = {y, kWidth, kWidth};
    return ops::MatMul(recorder, {x, kWidth, depth}, {x, kWidth, depth}, sum,
                       {.transpose_b = true, .residual = sum});
  }
  GL_ASSIGN_OR_RETURN(cublasHandle_t handle, ops::CublasHandle(recorder));
  const float one = 1;
  const cublasStatus_t status =
      cublasSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_N, kWidth, kWidth, depth, &one,
                  x, depth, x, depth, &one, y, kWidth);
  return status == CUBLAS_STATUS_SUCCESS
             ? absl::OkStatus()
             : absl::InternalError(cublasGetStatusString(status));
}

class Cublas : public SessionTest {
 protected:
  absl::Status Add(Session& session, Library library, int depth = kDepth) {
    return session.Run({static_cast<int>(library), {depth}}, AddProduct,
                       library, x_.get(), y_.get(), depth);
  }

  std::optional<float> Sum(Session& session) {
    EXPECT_OK(session.Synchronize());
    return y_.Value();
  }

  const Floats x_{kWidth * kDepth, 1};
  const Floats y_{kWidth * kWidth, 0};
};

TEST_F(Cublas, ThreadsOpenAndCloseSessionsWithoutBreakingARecording) {
  constexpr int kThreads = 8;
  constexpr int kRounds = 4;
  std::vector<Floats> sums;
  for (int i = 0; i < kThreads; ++i) sums.emplace_back(kWidth * kWidth, 0);
  OnThreads(kThreads, [&](int thread) {
    for (int round = 0; round < kRounds; ++round) {
      ASSERT_OK_AND_ASSIGN(const StreamLease lease, StreamLease::Create());
      Session session = Open(lease, {.require_capture = true});
      for (int i = 0; i < kCalls; ++i) {
        EXPECT_OK(session.Run(0, AddProduct, kLibraries[(thread + round) % 2],
                              x_.get(), sums[thread].get(), kDepth));
      }
      EXPECT_EQ(session.stats().replays, kCalls - 2);
    }
  });
  for (const Floats& sum : sums) {
    EXPECT_EQ(sum.Value(), kRounds * kCalls * kDepth);
  }
}

TEST_F(Cublas, ClosingOneSessionLeavesTheOthersGraphsRight) {
  const Arena arena = OpenArena(lease_);
  for (const Arena* shared : {static_cast<const Arena*>(nullptr), &arena}) {
    y_.Fill(0);
    Session first = Open(lease_, {.require_capture = true, .arena = shared});
    Session second = Open(lease_, {.require_capture = true, .arena = shared});
    for (const Library library : kLibraries) {
      for (int i = 0; i < 2; ++i) {
        EXPECT_OK(Add(first, library));
        EXPECT_OK(Add(second, library));
      }
    }
    EXPECT_OK(first.Close());
    for (const Library library : kLibraries) EXPECT_OK(Add(second, library));
    EXPECT_EQ(Sum(second), 10 * kDepth);
    EXPECT_EQ(second.stats().replays, 2);
  }
}

TEST_F(Cublas, AHundredGraphsHaveNoAllocationNodeAndOneWorkspace) {
  Reopen({.require_capture = true});
  int expected = 0;
  size_t largest_need = 0;
  for (int i = 0; i < 100; ++i) {
    const int depth = kDepth - 40 * i;
    for (int call = 0; call < 3; ++call, expected += depth) {
      ASSERT_OK(Add(session_, kLibraries[i % 2], depth));
    }
    ASSERT_OK_AND_ASSIGN(const GraphInfo graph,
                         session_.Inspect({i % 2, {depth}}));
    EXPECT_EQ(graph.allocation_nodes, 0);
    largest_need = std::max(largest_need, graph.scratch_bytes);
  }
  EXPECT_EQ(Sum(session_), expected);
  EXPECT_EQ(session_.stats().captures, 100);
  EXPECT_EQ(session_.stats().scratch_bytes, largest_need);
  EXPECT_LE(largest_need, size_t{32} << 20);
}

TEST_F(Cublas, ATrimSparesTheWorkspaceAndWeightsMayChangeInPlace) {
  Arena arena = OpenArena(lease_);
  Reopen({.require_capture = true, .arena = &arena});
  for (const Library library : kLibraries) {
    for (int i = 0; i < 2; ++i) EXPECT_OK(Add(session_, library));
  }
  EXPECT_OK(session_.RunEagerly(IncrementThroughScratch, counter_.get(),
                                size_t{16} << 20));
  const size_t before = arena.stats().mapped_bytes;
  EXPECT_OK(arena.Trim());
  EXPECT_LT(arena.stats().mapped_bytes, before);
  const Floats neighbour(4 << 20, 7);
  x_.Fill(2);
  for (const Library library : kLibraries) EXPECT_OK(Add(session_, library));
  EXPECT_EQ(Sum(session_), (4 + 2 * 4) * kDepth);
  EXPECT_EQ(neighbour.Value(), 7);
}

TEST_F(Cublas, FollowsADepthThatChangesUnderOneKey) {
  Reopen({.require_capture = true});
  int expected = 0;
  for (const Library library : kLibraries) {
    for (const int depth : {8, 8, kDepth, 9, 1000, kDepth, 8, 9, kDepth}) {
      EXPECT_OK(
          session_.Run(0, AddProduct, library, x_.get(), y_.get(), depth));
      EXPECT_EQ(Sum(session_), expected += depth);
    }
  }
}

TEST_F(Cublas, GoesIntoTheCallersGraphWhichOutlivesTheSession) {
  for (const Library library : kLibraries) EXPECT_OK(Add(session_, library));
  const auto graph = CaptureGraph(stream(), [&] {
    for (const Library library : kLibraries) EXPECT_OK(Add(session_, library));
  });
  const auto executable = Instantiate(graph.get());
  EXPECT_OK(lease_.Release());
  EXPECT_CUDA_OK(cudaGraphLaunch(executable.get(), stream()));
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(y_.Value(), 4 * kDepth);
}

TEST_F(Cublas, RunsInBranchesAndLoops) {
  const auto body = [](Recorder& recorder, const int* flag, const float* x,
                       float* y, float* z) {
    const auto both = [&](Recorder& r, float* sum) {
      GL_RETURN_IF_ERROR(AddProduct(r, Library::kCublas, x, sum, kDepth));
      return AddProduct(r, Library::kCublasLt, x, sum, kDepth / 2);
    };
    const auto side_by_side = [&](Recorder& r) {
      return r.Parallel([&](Recorder& left) { return both(left, y); },
                        [&](Recorder& right) { return both(right, z); });
    };
    GL_RETURN_IF_ERROR(side_by_side(recorder));
    return recorder.While(flag, 3, side_by_side);
  };
  const DeviceBuffer flag({0});
  const Floats z(kWidth * kWidth, 0);
  int expected = 0;
  for (const bool validate : {false, true}) {
    Reopen({.require_capture = true, .validate = validate});
    // The loop's own handles are first needed while it is recorded.
    for (const int loops : {0, 1, 0, 1}) {
      flag.Write({loops});
      EXPECT_OK(session_.Run(0, body, flag.get(), x_.get(), y_.get(), z.get()));
      expected += (1 + 3 * loops) * (kDepth + kDepth / 2);
      EXPECT_EQ(Sum(session_), expected);
      EXPECT_EQ(z.Value(), expected);
    }
    EXPECT_EQ(session_.stats().replays, 2);
  }
}

TEST_F(Cublas, CausesNoFalseReportInValidation) {
  const auto body = [](Recorder& r, int size, bool fused) {
    const size_t count = static_cast<size_t>(size) * size;
    GL_ASSIGN_OR_RETURN(__half* const a, r.Scratch<__half>(2 * count));
    GL_ASSIGN_OR_RETURN(float* const b, r.Scratch<float>(2 * count));
    const auto activation =
        fused ? ops::Activation::kGeluTanh : ops::Activation::kNone;
    GL_RETURN_IF_ERROR(ops::MatMul(
        r, {a, size, size}, {a, size, size}, {a + count, size, size},
        {.bias = fused ? a : nullptr, .activation = activation}));
    GL_RETURN_IF_ERROR(ops::MatMul(r, {b, size, size}, {b, size, size},
                                   {b + count, size, size},
                                   {.allow_tf32 = fused}));
    return ops::MatMul(r, {b, 1, size}, {b, size, size}, {b + count, 1, size});
  };
  Reopen({.require_capture = true, .validate = true});
  for (int call = 0; call < 2 * kCalls; ++call) {
    for (const Library library : kLibraries) EXPECT_OK(Add(session_, library));
    for (const int size : {7, 64, 384}) {
      for (const bool fused : {false, true}) {
        EXPECT_OK(session_.Run({2, {size, fused}}, body, size, fused))
            << "at size " << size << (fused ? ", fused" : "");
      }
    }
  }
  EXPECT_EQ(Sum(session_), 4 * kCalls * kDepth);
  EXPECT_EQ(session_.stats().replays, 8 * (2 * kCalls - 2));
}

TEST_F(Cublas, HidesNoStalePointerFromValidation) {
  Reopen({.validate = true});
  const Floats other(kWidth * kWidth, 0);
  for (const Library library : kLibraries) {
    float* sum = y_.get();
    const Frozen body([&](Recorder& recorder) {
      return AddProduct(recorder, library, x_.get(), sum, kDepth);
    });
    const int key = static_cast<int>(library);
    for (int i = 0; i < kCalls; ++i) EXPECT_OK(session_.Run(key, body));
    sum = other.get();
    EXPECT_TRUE(FailsWith(session_.Run(key, body), kMisuse, {"stale"}));
  }
  EXPECT_EQ(Sum(session_), 2 * kCalls * kDepth);
}

}  // namespace
}  // namespace graphlease::test
