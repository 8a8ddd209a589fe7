// Several threads do random things to shared streams, leases and sessions.
// GRAPHLEASE_SEED and GRAPHLEASE_OPERATIONS choose another or a longer run. The
// seed fixes each thread's choices, but not how the threads interleave.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "src/base/status_macros.h"
#include "tests/core/contract/fixtures.h"
#include "tests/core/lifetimes/model.h"
#include "tests/core/sim/kernel.h"
#include "tests/core/sim/simulator.h"

namespace graphlease::test {
namespace {

constexpr int kThreads = 4;
constexpr int kKeys = 3;
constexpr const char* kCallsThatMayFail[] = {
    "cuMemAddressReserve",
    "cuMemCreate",
    "cuMemMap",
    "cudaEventCreateWithFlags",
    "cudaEventRecord",
    "cudaGraphExecUpdate",
    "cudaGraphInstantiate",
    "cudaGraphLaunch",
    "cudaLaunchKernelExC",
    "cudaStreamBeginCapture",
    "cudaStreamEndCapture",
    "cudaGraphExecKernelNodeSetParams"};

// A violation is reported on the thread that destroys the stream.
thread_local int violations_on_this_thread = 0;

void CountKernel(const int* step, int* counter) {
  std::atomic_ref(*counter) += *step;
}

absl::Status CountOnce(Recorder& recorder, int* counter, size_t scratch,
                       Scalar<int> noise) {
  GL_ASSIGN_OR_RETURN(int* step, recorder.Scratch<int>(scratch));
  GL_RETURN_IF_ERROR(recorder.Launch("noise", FillKernel, {}, step, 1, noise));
  GL_RETURN_IF_ERROR(recorder.Launch("step", FillKernel, {}, step, 1, 1));
  return recorder.Launch("count", CountKernel, {}, step, counter);
}

struct Tally {
  std::atomic<int64_t> runs, replays, refusals, failures, violations;
};

struct ModelStream {
  explicit ModelStream(Tally& counts) : tally(counts) {}
  ~ModelStream() { Destroy(); }

  void Destroy() {
    const std::lock_guard lock(mutex);
    if (handle == nullptr) return;
    const bool may_violate = !std::ranges::all_of(leases, &Ending::finished);
    const int before = violations_on_this_thread;
    ending->Begin();
    handle.reset();
    ending->Finish();
    const int seen = violations_on_this_thread - before;
    EXPECT_GE(seen, !std::ranges::all_of(leases, &Ending::begun_by_itself));
    EXPECT_LE(seen, may_violate);
    tally.violations += seen;
  }

  Tally& tally;
  const std::shared_ptr<Ending> ending = std::make_shared<Ending>();
  // Nobody may pass the handle on while it is destroyed.
  std::mutex mutex;
  Owned<cudaStream_t> handle = MakeStream();
  std::vector<std::shared_ptr<Ending>> leases;
};

struct ModelLease {
  ~ModelLease() {
    ending->Begin();
    handle = StreamLease();
    ending->Finish();
    EXPECT_LE(*drained_calls, 1);
  }

  std::shared_ptr<Ending> ending;
  std::shared_ptr<std::atomic<int>> drained_calls =
      std::make_shared<std::atomic<int>>();
  StreamLease handle;
  Arena arena;
};

struct ModelSession {
  ~ModelSession() {
    tally.replays += handle.stats().replays;
    handle = Session();
    EXPECT_EQ(finished_runs(), accepted_runs);
  }

  int finished_runs() const { return std::atomic_ref(counter[0]); }

  Tally& tally;
  std::shared_ptr<Ending> ending;
  // Taken from one buffer, as freeing would finish everybody's work.
  int* counter;
  Session handle;
  std::atomic<int> accepted_runs = 0;
};

class World {
 public:
  World(Tally& tally, int* counters) : tally_(tally), next_counter_(counters) {}

  void Step(std::mt19937& random) {
    const size_t roll = random() % 100;
    if (roll < 2)
      return streams_.Put(random(), std::make_shared<ModelStream>(tally_));
    if (roll < 3) {
      if (const auto stream = streams_.Get(random())) stream->Destroy();
      return;
    }
    if (roll < 8) return OpenLease(random);
    if (roll < 11) {
      if (const auto lease = leases_.Get(random())) UseLease(*lease, random);
      return;
    }
    if (roll < 21) return OpenSession(random);
    if (roll < 23) {
      return sim::FailCall(
          kCallsThatMayFail[random() % std::size(kCallsThatMayFail)],
          cudaErrorUnknown);
    }
    if (const auto session = sessions_.Get(random()))
      UseSession(*session, random);
  }

 private:
  // Makes the call, checks its status against the model, and says if it worked.
  template <typename Call>
  bool Check(const Ending& ending, const Call& call,
             absl::string_view also_allowed = "cudaErrorUnknown") {
    const bool was_over = ending.finished();
    const absl::Status status = call();
    if (status.ok()) {
      EXPECT_FALSE(was_over) << "a call worked after the end";
    } else if (absl::StrContains(status.message(), "cudaErrorUnknown")) {
      ++tally_.failures;
    } else if (!absl::StrContains(status.message(), also_allowed)) {
      EXPECT_TRUE(ending.begun()) << status;
      EXPECT_EQ(status.code(), kMisuse) << status;
      ++tally_.refusals;
    }
    return status.ok();
  }

  void OpenLease(std::mt19937& random) {
    const auto lease = std::make_shared<ModelLease>();
    LeaseOptions options = {
        .on_drained = [calls = lease->drained_calls] { ++*calls; }};
    lease->ending = std::make_shared<Ending>();
    const auto stream = streams_.Get(random());
    if (stream == nullptr || random() % 4 == 0) {
      ASSERT_OK_AND_ASSIGN(lease->handle, StreamLease::Create(options));
    } else {
      const std::lock_guard lock(stream->mutex);
      if (stream->handle == nullptr) return;
      lease->ending = std::make_shared<Ending>(stream->ending);
      lease->handle = Borrow(stream->handle.get(), options);
      stream->leases.push_back(lease->ending);
      EXPECT_OK(LeaseToken::Find(stream->handle.get()));
    }
    Check(*lease->ending, [&]() -> absl::Status {
      GL_ASSIGN_OR_RETURN(lease->arena, Arena::Create(lease->handle.token()));
      return absl::OkStatus();
    });
    leases_.Put(random(), lease);
  }

  void UseLease(ModelLease& lease, std::mt19937& random) {
    const size_t roll = random() % 4;
    if (roll == 0) {
      Check(*lease.ending, [&] { return lease.arena.Trim(); }, "is empty");
      return;
    }
    if (roll == 1) {
      const bool worked = Shutdown().ok();
      EXPECT_TRUE(!worked || lease.ending->begun());
      return;
    }
    lease.ending->Begin();
    const absl::Status status =
        roll == 2 ? lease.handle.Release()
                  : lease.handle.Release(std::chrono::nanoseconds(0));
    EXPECT_FALSE(lease.handle.token().valid());
    if (roll == 3 && absl::IsDeadlineExceeded(status)) return;
    EXPECT_OK(status);
    lease.ending->Finish();
  }

  void OpenSession(std::mt19937& random) {
    const auto lease = leases_.Get(random());
    if (lease == nullptr) return;
    const SessionOptions options = {
        .eager_calls = static_cast<int>(random() % 2),
        .max_cached_graphs = 1 + random() % kKeys,
        .record_privately = random() % 2 == 0,
        .validate = random() % 8 == 0,
        .arena = random() % 2 == 0 ? &lease->arena : nullptr};
    const std::shared_ptr<ModelSession> session(new ModelSession{
        tally_, std::make_shared<Ending>(lease->ending), next_counter_++});
    const auto create = [&]() -> absl::Status {
      GL_ASSIGN_OR_RETURN(session->handle,
                          Session::Create(lease->handle.token(), options));
      return absl::OkStatus();
    };
    if (Check(*lease->ending, create, "is empty"))
      sessions_.Put(random(), session);
  }

  void UseSession(ModelSession& model, std::mt19937& random) {
    Session& session = model.handle;
    const Ending& ending = *model.ending;
    const int key = static_cast<int>(random() % kKeys);
    const size_t scratch = random() % 8 == 0 ? sim::kGranuleBytes / 2 : 1;
    const Scalar noise(static_cast<int>(random() % 2));
    const int accepted_before = model.accepted_runs;
    bool drained = ending.finished();
    bool accepted = false;
    const size_t roll = random() % 100;
    if (roll < 70) {
      accepted = Check(ending, [&] {
        return session.Run(key, CountOnce, model.counter, scratch, noise);
      });
    } else if (roll < 80) {
      accepted =
          Check(ending, [&] { return session.Replay(key); }, "has no graph");
    } else if (roll < 85) {
      Check(ending, [&] {
        return session.Capture(key, CountOnce, model.counter, scratch, noise);
      });
    } else if (roll < 91) {
      Check(ending, [&] { return session.Evict(key); }, "is unknown");
    } else if (roll < 98) {
      drained |= Check(ending, [&] { return session.Synchronize(); });
    } else {
      model.ending->Begin();
      EXPECT_OK(session.Close());
      model.ending->Finish();
      drained = true;
    }
    model.accepted_runs += accepted;
    tally_.runs += accepted;
    if (drained) {
      EXPECT_GE(model.finished_runs(), accepted_before);
    }
  }

  Tally& tally_;
  std::atomic<int*> next_counter_;
  Pool<ModelSession, 4> sessions_;
  Pool<ModelLease, 4> leases_;
  Pool<ModelStream, 3> streams_;
};

int64_t Setting(const char* variable, int64_t otherwise) {
  const char* const text = std::getenv(variable);
  return text == nullptr ? otherwise : std::stoll(text);
}

using RandomOperations = ContractTest;

TEST_F(RandomOperations, AgreeWithTheModel) {
  const int64_t seed = Setting("GRAPHLEASE_SEED", 1);
  const int64_t operations = Setting("GRAPHLEASE_OPERATIONS", 20'000);
  sim::RegisterKernel("CountKernel", CountKernel);
  SetViolationHandler([](const Violation&) { ++violations_on_this_thread; });
  const PinnedBuffer counters{Ints(operations)};
  Tally tally;
  {
    World world(tally, counters.get());
    OnThreads(kThreads, [&](int thread) {
      std::mt19937 random(seed * kThreads + thread);
      for (int64_t i = thread; i < operations; i += kThreads) {
        world.Step(random);
      }
    });
  }
  sim::ClearFailures();
  std::cout << "seed " << seed << ", " << operations
            << " operations: " << tally.runs << " runs, " << tally.replays
            << " replays, " << tally.refusals << " refusals, " << tally.failures
            << " injected failures, " << tally.violations << " violations\n";
  for (const auto* count : {&tally.runs, &tally.replays, &tally.refusals,
                            &tally.failures, &tally.violations}) {
    EXPECT_GT(*count, operations / 1000);
  }
}

}  // namespace
}  // namespace graphlease::test
