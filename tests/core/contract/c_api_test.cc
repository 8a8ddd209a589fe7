// The promises of teardown and replay, through the C interface.

#include "graphlease/c_api.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/core/contract/replay_fixture.h"

namespace graphlease::test {
namespace {

absl::Status Take(graphlease_status* status) {
  absl::Status result(
      static_cast<absl::StatusCode>(graphlease_status_code(status)),
      graphlease_status_message(status));
  graphlease_status_free(status);
  return result;
}

template <typename Kernel>
graphlease_status* LaunchFromC(
    graphlease_recorder* recorder, Kernel* function,
    const std::vector<graphlease_argument>& arguments) {
  cudaKernel_t kernel = nullptr;
  EXPECT_CUDA_OK(
      cudaGetKernel(&kernel, reinterpret_cast<const void*>(function)));
  const graphlease_launch launch = graphlease_make_launch(
      "from C", kernel, 2, 4, arguments.data(), arguments.size());
  return graphlease_recorder_launch(recorder, &launch);
}

template <typename T>
graphlease_argument ValueOf(const T& value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): pointers are values here.
  return graphlease_value(static_cast<const void*>(&value), sizeof(value));
}

template <typename T>
const T& As(const void* arguments) {
  return *static_cast<const T*>(arguments);
}

// Its argument is the counter's address.
graphlease_status* AddOneThroughScratch(graphlease_recorder* recorder,
                                        const void* arguments) {
  void* one = nullptr;
  if (auto* status = graphlease_recorder_scratch(recorder, 1 << 20, &one))
    return status;
  if (auto* status = LaunchFromC(recorder, FillKernel,
                                 {ValueOf(one), ValueOf(1), ValueOf(1)}))
    return status;
  const graphlease_argument counter = ValueOf(As<int*>(arguments));
  return LaunchFromC(recorder, AddKernel,
                     {counter, ValueOf(one), counter, ValueOf(1)});
}

class CInterface : public CudaTest {
 protected:
  CInterface() { Open(); }
  ~CInterface() override { Free(); }

  void Open() {
    Free();
    graphlease_lease_options for_lease = graphlease_default_lease_options();
    for_lease.name = "engine";
    for_lease.on_drained = [](void* count) { ++*static_cast<int*>(count); };
    for_lease.user_data = &drains_;
    EXPECT_OK(Take(graphlease_lease_borrow(stream(), &for_lease, &lease_)));
    EXPECT_OK(Take(graphlease_arena_create(lease_, nullptr, &arena_)));
    options_.name = "decoder";
    options_.arena = arena_;
    EXPECT_OK(Take(graphlease_session_create(lease_, &options_, &session_)));
    drains_ = 0;
  }

  void Free() {
    graphlease_session_free(std::exchange(session_, nullptr));
    graphlease_arena_free(std::exchange(arena_, nullptr));
    graphlease_lease_free(std::exchange(lease_, nullptr));
  }

  template <typename Arguments>
  absl::Status Run(graphlease_body body, const Arguments& arguments,
                   const std::vector<graphlease_binding>& bindings = {},
                   bool frozen = false) {
    const graphlease_argument bytes = ValueOf(arguments);
    graphlease_call call =
        graphlease_make_call(0, body, bytes.data, bytes.bytes);
    call.bindings = bindings.data();
    call.binding_count = bindings.size();
    call.frozen = frozen;
    return Take(graphlease_session_run(session_, &call));
  }

  int Read(const DeviceBuffer& buffer, int index = 0) {
    EXPECT_OK(Take(graphlease_session_synchronize(session_)));
    return buffer.Read()[index];
  }

  graphlease_session_stats Stats() {
    graphlease_session_stats stats = {};
    EXPECT_OK(
        Take(graphlease_session_get_stats(session_, &stats, sizeof(stats))));
    return stats;
  }

  DeviceBuffer y_{Ints(4)};
  graphlease_session_options options_ = graphlease_default_session_options();
  graphlease_lease* lease_ = nullptr;
  graphlease_arena* arena_ = nullptr;
  graphlease_session* session_ = nullptr;
  int drains_ = 0;
};

TEST_F(CInterface, HasTheDefaultsOfCxx) {
  const SessionOptions expected;
  EXPECT_EQ(options_.eager_calls, expected.eager_calls);
  EXPECT_EQ(options_.max_cached_graphs, expected.max_cached_graphs);
  EXPECT_EQ(options_.max_variants_per_key, expected.max_variants_per_key);
  EXPECT_EQ(options_.scratch_limit_bytes, expected.scratch_limit_bytes);
  EXPECT_EQ(graphlease_default_arena_options().limit_bytes,
            ArenaOptions().limit_bytes);
}

TEST_F(CInterface, AnyTeardownOrderDrainsWorkInFlight) {
  enum Part : uint8_t { kStream, kLease, kArena, kSession };
  std::array<Part, 4> order = {kStream, kLease, kArena, kSession};
  do {
    Open();
    counter_[0] = 0;
    for (int i = 0; i < kCalls; ++i)
      EXPECT_OK(Run(AddOneThroughScratch, counter_.get()));
    Gate gate(stream());
    EXPECT_OK(Run(AddOneThroughScratch, counter_.get()));
    const bool is_violation =
        std::ranges::find(order, kStream) < std::ranges::find(order, kLease);
    ExpectWaitsFor(gate, [&] {
      for (const Part part : order) {
        if (part == kStream) stream_.reset();
        if (part == kLease)
          graphlease_lease_free(std::exchange(lease_, nullptr));
        if (part == kArena)
          graphlease_arena_free(std::exchange(arena_, nullptr));
        if (part == kSession)
          graphlease_session_free(std::exchange(session_, nullptr));
      }
    });
    EXPECT_EQ(counter_[0], kCalls + 1);
    EXPECT_EQ(TakeViolations().size(), is_violation ? 1U : 0U);
    stream_ = MakeStream();
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(CInterface, AReleaseTimesOutThenClosesAndCallsBack) {
  EXPECT_OK(Run(AddOneThroughScratch, counter_.get()));
  Gate gate(stream());
  EXPECT_OK(Run(AddOneThroughScratch, counter_.get()));
  EXPECT_TRUE(FailsWith(Take(graphlease_lease_release(lease_, 0.001)),
                        absl::StatusCode::kDeadlineExceeded, {"decoder"}));
  gate.Open();
  EXPECT_OK(Take(graphlease_lease_release(lease_, -1)));
  EXPECT_EQ(counter_[0], 2);
  EXPECT_EQ(drains_, 1);
  EXPECT_TRUE(FailsWith(Run(AddOneThroughScratch, counter_.get()), kMisuse,
                        {"engine"}));
}

TEST_F(CInterface, AViolationNamesItsHolders) {
  std::string report;
  EXPECT_OK(Take(graphlease_set_violation_handler(
      [](void* text, cudaStream_t, const char* message) {
        *static_cast<std::string*>(text) = message;
      },
      &report)));
  const int64_t before = graphlease_violation_count();
  stream_.reset();
  EXPECT_THAT(report, testing::AllOf(testing::HasSubstr("engine"),
                                     testing::HasSubstr("decoder")));
  EXPECT_EQ(graphlease_violation_count(), before + 1);
  EXPECT_EQ(graphlease_lease_stream(lease_), nullptr);
  EXPECT_OK(Take(graphlease_set_violation_handler(nullptr, nullptr)));
}

TEST_F(CInterface, AFoundLeaseOpensSessionsAndReleasesNothing) {
  graphlease_lease* found = nullptr;
  ASSERT_OK(Take(graphlease_lease_find(stream(), &found)));
  graphlease_session_free(session_);
  EXPECT_OK(Take(graphlease_session_create(found, nullptr, &session_)));
  EXPECT_TRUE(
      FailsWith(Take(graphlease_lease_release(found, -1)), kMisuse, {"owner"}));
  graphlease_lease_free(found);
  EXPECT_OK(Run(AddOneThroughScratch, y_.get()));
  EXPECT_EQ(Read(y_), 1);
}

TEST_F(CInterface, EachRunDoesItsWorkOnceAndComesToReplay) {
  for (int i = 0; i < kManyCalls; ++i)
    EXPECT_OK(Run(AddOneThroughScratch, y_.get()));
  EXPECT_EQ(Read(y_), kManyCalls);
  EXPECT_EQ(Stats().replays, kManyCalls - 2);
  EXPECT_OK(Take(graphlease_session_replay(session_, {0})));
  EXPECT_EQ(Read(y_), kManyCalls + 1);
  EXPECT_OK(Run(AddOneThroughScratch, y_.get() + 1));
  EXPECT_EQ(Read(y_, 1), 1);

  EXPECT_OK(Take(graphlease_session_evict(session_, {0})));
  EXPECT_OK(Take(graphlease_arena_trim(arena_)));
  graphlease_arena_stats stats = {};
  EXPECT_OK(Take(graphlease_arena_get_stats(arena_, &stats, sizeof(stats))));
  EXPECT_EQ(stats.peak_bytes, 1U << 20);
  EXPECT_EQ(stats.needed_bytes, 0U);
}

TEST_F(CInterface, CaptureRunsNothingAndRunEagerlyRecordsNothing) {
  int* const y = y_.get();
  const int64_t extent = 7;
  graphlease_call call = graphlease_make_call(
      3, AddOneThroughScratch, static_cast<const void*>(&y), sizeof(y));
  call.key = {3, &extent, 1};
  EXPECT_OK(Take(graphlease_session_run_eagerly(session_, &call)));
  EXPECT_EQ(Stats().cached_graphs, 0U);
  EXPECT_OK(Take(graphlease_session_capture(session_, &call)));
  EXPECT_EQ(Read(y_), 1);
  EXPECT_TRUE(
      FailsWith(Take(graphlease_session_replay(session_, {3})), kBadArgument));
  EXPECT_OK(Take(graphlease_session_replay(session_, call.key)));
  EXPECT_EQ(Read(y_), 2);
}

TEST_F(CInterface, BindingsArePatchedInArgumentsFieldsAndStagedCopies) {
  const auto body = [](graphlease_recorder* r, const void*) {
    void* staged = nullptr;
    if (auto* status = graphlease_recorder_stage(r, 0, &staged)) return status;
    const graphlease_field field = {sizeof(int), 1, 0};
    const Quad quad = {};
    if (auto* status =
            LaunchFromC(r, StoreQuadKernel,
                        {graphlease_bound(2, 0),
                         graphlease_struct(&quad, sizeof(quad), &field, 1)}))
      return status;
    return LaunchFromC(r, ScaleKernel,
                       {ValueOf(staged), graphlease_bound(2, 2 * sizeof(int)),
                        ValueOf(1), graphlease_bound(1, 0)});
  };
  for (int i = 1; i <= kManyCalls; ++i) {
    const DeviceBuffer x({i + 1});
    const DeviceBuffer y(Ints(4 + i));
    EXPECT_OK(Run(body, 0,
                  {{GRAPHLEASE_IN, x.get(), sizeof(int)},
                   {GRAPHLEASE_SCALAR, &i, sizeof(i)},
                   {GRAPHLEASE_OUT, y.get() + i, sizeof(Quad)}}));
    EXPECT_EQ(Read(y, i + 1), i);
    EXPECT_EQ(Read(y, i + 2), i * (i + 1));
  }
  EXPECT_EQ(Stats().replays, kManyCalls - 2);
}

TEST_F(CInterface, AHostPointerMakesTheCallEagerUnlessItIsFrozen) {
  struct Arguments {
    int* y;
    const int* value;
  };
  const auto body = [](graphlease_recorder* r, const void* erased) {
    const auto& [y, value] = As<Arguments>(erased);
    return LaunchFromC(r, FillKernel,
                       {ValueOf(y), ValueOf(1), ValueOf(*value)});
  };
  int value = 0;
  for (int i = 0; i < kManyCalls; ++i) {
    value = i / 5;
    EXPECT_OK(Run(body, Arguments{y_.get(), &value}));
    EXPECT_EQ(Read(y_), value);
  }
  EXPECT_EQ(Stats().replays, 0);
  EXPECT_THAT(Stats().last_fallback_reason,
              testing::HasSubstr("argument 1 points to host memory"));
  for (int i = 0; i < kCalls; ++i)
    EXPECT_OK(Run(body, Arguments{y_.get(), &value}, {}, /*frozen=*/true));
  EXPECT_EQ(Stats().replays, kCalls - 2);
}

TEST_F(CInterface, ACounterAndAWaitGiveTheEagerResult) {
  static int next;
  const graphlease_body counts = [](graphlease_recorder* r, const void* y) {
    return LaunchFromC(r, FillKernel,
                       {ValueOf(As<int*>(y)), ValueOf(1), ValueOf(next++)});
  };
  const graphlease_body waits = [](graphlease_recorder* r, const void* y) {
    EXPECT_CUDA_OK(cudaStreamSynchronize(graphlease_recorder_stream(r)));
    EXPECT_FALSE(graphlease_recorder_is_recording(r));
    return AddOneThroughScratch(r, y);
  };
  next = 0;
  for (int i = 0; i < kManyCalls; ++i) {
    EXPECT_OK(Run(counts, y_.get()));
    EXPECT_OK(Run(waits, y_.get()));
    EXPECT_EQ(Read(y_), i + 1);
  }
  EXPECT_EQ(Stats().replays, 0);
}

TEST_F(CInterface, StepsScopesAndEventsReplay) {
  static cudaEvent_t done;
  const auto event = MakeEvent();
  done = event.get();
  const auto body = [](graphlease_recorder* r, const void* y) {
    const graphlease_step step = [](cudaStream_t stream, const void* copy) {
      LaunchOn(stream, AddOneKernel, As<int*>(copy), 1);
      return graphlease_status_create(GRAPHLEASE_OK, nullptr);
    };
    EXPECT_OK(Take(graphlease_recorder_wait_event(r, done)));
    EXPECT_OK(
        Take(graphlease_recorder_scratch_scope(r, AddOneThroughScratch, y)));
    EXPECT_OK(Take(graphlease_recorder_eager(r, step, y, sizeof(int*))));
    EXPECT_OK(
        Take(graphlease_recorder_scratch_scope(r, AddOneThroughScratch, y)));
    return graphlease_recorder_record_event(r, done);
  };
  for (int i = 1; i <= kManyCalls; ++i) {
    EXPECT_OK(Run(body, y_.get()));
    EXPECT_CUDA_OK(cudaEventSynchronize(done));
    EXPECT_EQ(y_.Read()[0], 3 * i);
  }
  EXPECT_EQ(Stats().replays, kManyCalls - 2);
  graphlease_arena_stats stats = {};
  EXPECT_OK(Take(graphlease_arena_get_stats(arena_, &stats, sizeof(stats))));
  EXPECT_EQ(stats.peak_bytes, 1U << 20);
  Free();
}

TEST_F(CInterface, HooksHearOfEachRecordingAndOfItsEnd) {
  struct Log {
    std::set<uint64_t> begun, ended, gone;
  } log;
  options_.user_data = &log;
  options_.on_begin = [](void* l, uint64_t id, cudaStream_t) {
    static_cast<Log*>(l)->begun.insert(id);
  };
  options_.on_end = [](void* l, uint64_t id) {
    static_cast<Log*>(l)->ended.insert(id);
  };
  options_.on_graph_end = [](void* l, uint64_t id) {
    static_cast<Log*>(l)->gone.insert(id);
  };
  Open();
  for (int i = 0; i < kCalls; ++i)
    EXPECT_OK(Run(AddOneThroughScratch, y_.get()));
  EXPECT_EQ(log.begun.size(), 1U);
  EXPECT_EQ(log.ended, log.begun);
  EXPECT_FALSE(log.gone.contains(*log.begun.begin()));
  EXPECT_OK(Take(graphlease_session_close(session_)));
  EXPECT_EQ(log.gone, log.begun);
}

TEST_F(CInterface, ABodysStatusComesBackAndItsExceptionDoesNot) {
  const auto fails = [](graphlease_recorder*, const void*) {
    return graphlease_status_create(GRAPHLEASE_NOT_FOUND, "100%s gone");
  };
  EXPECT_TRUE(
      FailsWith(Run(fails, 0), absl::StatusCode::kNotFound, {"100%s gone"}));
  const auto throws = [](graphlease_recorder*,
                         const void*) -> graphlease_status* {
    throw std::runtime_error("thrown");
  };
  EXPECT_TRUE(
      FailsWith(Run(throws, 0), absl::StatusCode::kUnknown, {"thrown"}));
}

TEST_F(CInterface, BadArgumentsAreNamed) {
  const auto refuses = [](graphlease_status* status, const char* part) {
    EXPECT_TRUE(FailsWith(Take(status), kBadArgument, {part}));
  };
  graphlease_session* session = session_;
  const graphlease_session_options zeroed = {};
  refuses(graphlease_session_create(lease_, &zeroed, &session),
          "size of `options`");
  EXPECT_EQ(session, nullptr);
  refuses(graphlease_session_create(nullptr, nullptr, &session),
          "`lease` is null");
  refuses(graphlease_lease_create(nullptr, nullptr), "`lease` is null");
  refuses(graphlease_session_run(session_, nullptr), "`call` is null");
  refuses(graphlease_session_replay(nullptr, {}), "`session` is null");
  refuses(graphlease_session_replay(session_, {0, nullptr, 2}),
          "`extents` is null");
  EXPECT_TRUE(FailsWith(Run(nullptr, 0), kBadArgument, {"`body` is null"}));
  EXPECT_TRUE(FailsWith(
      Run(AddOneThroughScratch, y_.get(), {{GRAPHLEASE_SCALAR, &zeroed, 17}}),
      kBadArgument, {"binding 0"}));

  // A body that ignores the failure still fails.
  const auto launches = [](graphlease_recorder* r,
                           const void* argument) -> graphlease_status* {
    graphlease_status_free(LaunchFromC(
        r, AddOneKernel, {As<graphlease_argument>(argument), ValueOf(1)}));
    return nullptr;
  };
  const std::vector<graphlease_binding> y = {{GRAPHLEASE_OUT, y_.get(), 16}};
  EXPECT_TRUE(FailsWith(Run(launches, graphlease_bound(1, 0), y), kBadArgument,
                        {"no binding 1"}));
  EXPECT_TRUE(FailsWith(Run(launches, graphlease_bound(0, 20), y), kBadArgument,
                        {"offset 20"}));
  EXPECT_TRUE(
      FailsWith(Run(launches, ValueOf(drains_)), kBadArgument, {"from C"}));
}

}  // namespace
}  // namespace graphlease::test
