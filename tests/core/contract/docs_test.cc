// The code of the README and docs/sessions.md that no sample
// has. tests/tree keeps the pages equal to it.

#include <algorithm>

#include "src/base/status_macros.h"
#include "tests/core/contract/fixtures.h"

#define RETURN_IF_ERROR GL_RETURN_IF_ERROR
#define ASSIGN_OR_RETURN GL_ASSIGN_OR_RETURN

namespace gl = graphlease;

namespace graphlease::test {
namespace {

// y = 6 * x
absl::Status Forward(gl::Recorder& r, const int* x, int* y, int n) {
  const gl::LaunchShape shape = {.grid = 2, .block = 128};
  ASSIGN_OR_RETURN(int* tmp, r.Scratch<int>(n));
  RETURN_IF_ERROR(r.Launch("double", ScaleKernel, shape, x, tmp, n, 2));
  return r.Launch("triple", ScaleKernel, shape, tmp, y, n, 3);
}

absl::Status Scale(gl::Recorder& r, gl::In<int> x, gl::Out<int> y,
                   gl::Scalar<int> factor) {
  return r.Launch("scale", ScaleKernel, {.block = 128}, x, y, x.size(), factor);
}

absl::Status CallLibrary(gl::Recorder& r, gl::In<int> x, gl::Out<int> y) {
  ASSIGN_OR_RETURN(const int* from, r.Stage(x));
  ASSIGN_OR_RETURN(int* to, r.Stage(y));
  cudaMemcpyAsync(to, from, x.size() * sizeof(int), cudaMemcpyDefault,
                  r.stream());
  return absl::OkStatus();
}

absl::Status Branching(gl::Recorder& r, const int* flag, int* x, int* y) {
  RETURN_IF_ERROR(r.Parallel(
      [&](gl::Recorder& b) { return b.Launch("x", AddOneKernel, {}, x, 1); },
      [&](gl::Recorder& b) { return b.Launch("y", AddOneKernel, {}, y, 1); }));
  return r.If(flag, [&](gl::Recorder& b) {
    return b.Launch("sum", AddKernel, {}, x, y, y, 1);
  });
}

absl::Status SortOnHost(gl::Recorder& r, gl::InOut<int> pinned) {
  RETURN_IF_ERROR(r.Launch("before", AddOneKernel, {}, pinned, 1));
  RETURN_IF_ERROR(r.Eager(
      [](cudaStream_t stream, int* values, size_t count) {
        cudaStreamSynchronize(stream);
        std::sort(values, values + count);
      },
      pinned, pinned.size()));
  return r.Launch("after", AddOneKernel, {}, pinned, 1);
}

class Docs : public CudaTest {
 protected:
  const PinnedBuffer input_{{1, 2, 3, 4}};
  const PinnedBuffer output_{Ints(4)};
};

absl::Status FirstSteps(cudaStream_t stream, const int* x, int* y, int n) {
  ASSIGN_OR_RETURN(gl::StreamLease lease, gl::StreamLease::Borrow(stream));
  ASSIGN_OR_RETURN(gl::Session session, gl::Session::Create(lease.token()));
  for (int call = 0; call < 3; ++call) {  // Eager, recorded, replayed.
    RETURN_IF_ERROR(session.Run(/*key=*/0, Forward, x, y, n));
  }
  RETURN_IF_ERROR(lease.Release());  // Waits, and closes the session.
  EXPECT_EQ(session.stats().replays, 1);
  return absl::OkStatus();
}

TEST_F(Docs, FirstSteps) {
  EXPECT_OK(FirstSteps(stream(), input_.get(), output_.get(), 4));
  EXPECT_EQ(output_.Read(), Ints({6, 12, 18, 24}));
}

TEST_F(Docs, Readme) {
  cudaStream_t stream = MakeStream().release();
  const int* const x = input_.get();
  int* const y = output_.get();
  const int n = 4;
  absl::StatusOr<gl::StreamLease> lease = gl::StreamLease::Borrow(stream);
  absl::StatusOr<gl::Session> session = gl::Session::Create(lease->token());

  // Forward launches any kernels and library calls. It runs eagerly on the
  // first call, is recorded on the second, and is replayed from then on.
  absl::Status status = session->Run(/*key=*/0, Forward, x, y, n);

  status = lease->Release();  // Drains and closes the session.
  cudaStreamDestroy(stream);
  EXPECT_OK(status);
  EXPECT_EQ(output_.Read(), Ints({6, 12, 18, 24}));
}

absl::Status Bind(gl::Session& session, const int* x, int* y, int n,
                  int factor) {
  RETURN_IF_ERROR(
      session.Run(0, Scale, gl::In(x, n), gl::Out(y, n), gl::Scalar(factor)));
  return session.Run(1, CallLibrary, gl::In(y, n), gl::Out(y + n, n));
}

TEST_F(Docs, BindingsAndStaging) {
  const StreamLease lease = Borrow(stream());
  Session session = Open(lease);
  for (int i = 0; i < 3; ++i) {
    EXPECT_OK(Bind(session, &input_[i], output_.get(), 2, i));
  }
  EXPECT_OK(session.Synchronize());
  EXPECT_EQ(output_.Read(), Ints({6, 8, 6, 8}));
  EXPECT_EQ(session.stats().replays, 2);
}

absl::Status Prepare(gl::Session& session, const int* x, int* y) {
  for (const int n : {1, 2, 4}) {
    RETURN_IF_ERROR(session.Capture({/*id=*/0, {n}}, Forward, x, y, n));
  }
  RETURN_IF_ERROR(session.Run({0, {2}}, Forward, x, y, 2));  // A replay.
  RETURN_IF_ERROR(session.Replay({0, {1}}));
  RETURN_IF_ERROR(session.Evict({0, {4}}));
  return session.Synchronize();
}

TEST_F(Docs, PreparingAhead) {
  const StreamLease lease = Borrow(stream());
  Session session = Open(lease);
  EXPECT_OK(Prepare(session, input_.get(), output_.get()));
  EXPECT_EQ(output_.Read(), Ints({6, 12, 0, 0}));
  EXPECT_EQ(session.stats().replays, 2);
  EXPECT_EQ(session.stats().cached_graphs, 2);
}

TEST_F(Docs, BranchesAndSteps) {
  const StreamLease lease = Borrow(stream());
  Session session = Open(lease, {.require_capture = true});
  for (int i = 0; i < 3; ++i) {
    EXPECT_OK(session.Run(0, Branching, &input_[3], &output_[0], &output_[1]));
    EXPECT_OK(session.Run(1, SortOnHost, InOut(input_.get(), 3)));
  }
  EXPECT_OK(session.Synchronize());
  EXPECT_EQ(output_.Read(), Ints({3, 9, 0, 0}));
  EXPECT_EQ(input_.Read(), Ints({4, 4, 4, 4}));
}

absl::Status ShareScratch(const gl::StreamLease& lease, const int* x, int* y) {
  ASSIGN_OR_RETURN(gl::Arena arena,
                   gl::Arena::Create(lease.token(), {.limit_bytes = 1 << 30}));
  ASSIGN_OR_RETURN(gl::Session encoder,
                   gl::Session::Create(lease.token(), {.arena = &arena}));
  ASSIGN_OR_RETURN(gl::Session decoder,
                   gl::Session::Create(lease.token(), {.arena = &arena}));
  RETURN_IF_ERROR(encoder.Run(0, Forward, x, y, 4));
  RETURN_IF_ERROR(decoder.Run(0, Forward, y, y, 4));
  RETURN_IF_ERROR(arena.Trim());  // Keeps only what cached graphs need.
  EXPECT_EQ(arena.stats().mapped_bytes, 0);
  return absl::OkStatus();
}

TEST_F(Docs, SharingScratch) {
  EXPECT_OK(ShareScratch(Borrow(stream()), input_.get(), output_.get()));
  EXPECT_EQ(output_.Read(), Ints({36, 72, 108, 144}));
}

}  // namespace
}  // namespace graphlease::test
