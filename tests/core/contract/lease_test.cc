// Making, finding and releasing leases.

#include <chrono>
#include <utility>

#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

using Leases = ContractTest;
using Release = SessionTest;
using ReleaseDeathTest = SessionTest;

TEST_F(Leases, ABorrowedStreamStaysWithItsOwner) {
  const auto stream = MakeStream();
  StreamLease lease = Borrow(stream.get());
  const LeaseToken token = lease.token();
  EXPECT_EQ(lease.stream(), stream.get());
  EXPECT_TRUE(token.valid());
  EXPECT_OK(lease.Release());
  EXPECT_OK(lease.Release());
  EXPECT_EQ(lease.stream(), stream.get());
  EXPECT_FALSE(token.valid());
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream.get()));
}

TEST_F(Leases, ACreatedStreamIsNonBlockingAndLivesUntilItsLastLease) {
  const PinnedBuffer counter({0});
  ASSERT_OK_AND_ASSIGN(StreamLease first, StreamLease::Create());
  unsigned int flags = 0;
  EXPECT_CUDA_OK(cudaStreamGetFlags(first.stream(), &flags));
  EXPECT_EQ(flags, cudaStreamNonBlocking);
  StreamLease second = Borrow(first.stream());
  Session session = Open(second);
  EXPECT_OK(first.Release());
  EXPECT_OK(session.Run(0, Increment, counter.get()));
  EXPECT_OK(second.Release());
  EXPECT_EQ(counter[0], 1);
}

TEST_F(Leases, AmbiguousStreamsAreRefusedWithTheReason) {
  EXPECT_TRUE(FailsWith(StreamLease::Borrow(nullptr), kBadArgument,
                        {"cudaStreamLegacy"}));
  EXPECT_TRUE(FailsWith(StreamLease::Borrow(cudaStreamPerThread), kBadArgument,
                        {"cudaStreamPerThread", "thread"}));
}

TEST_F(Leases, AWrongDeviceIsRefused) {
  const auto stream = MakeStream();
  EXPECT_OK(StreamLease::Borrow(stream.get(), {.device = 0}));
  EXPECT_TRUE(FailsWith(StreamLease::Borrow(stream.get(), {.device = 1}),
                        kBadArgument, {"device"}));
  EXPECT_TRUE(FailsWith(StreamLease::Create({.device = 999}), kBadArgument));
  EXPECT_TRUE(FailsWith(StreamLease::Create({.device = -1}), kBadArgument));
}

TEST_F(Leases, TheLegacyStreamReplays) {
  const PinnedBuffer counter({0});
  StreamLease lease = Borrow(cudaStreamLegacy);
  Session session = Open(lease);
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(session.Run(0, Increment, counter.get()));
  }
  EXPECT_CUDA_OK(cudaStreamSynchronize(cudaStreamLegacy));
  EXPECT_EQ(counter[0], kCalls);
  EXPECT_EQ(session.stats().replays, kCalls - 2);
}

TEST_F(Leases, FindGivesTheOldestLiveLease) {
  const auto stream = MakeStream();
  EXPECT_TRUE(
      FailsWith(LeaseToken::Find(stream.get()), absl::StatusCode::kNotFound));
  StreamLease older = Borrow(stream.get());
  StreamLease newer = Borrow(stream.get());
  ASSERT_OK_AND_ASSIGN(const LeaseToken first, LeaseToken::Find(stream.get()));
  EXPECT_OK(older.Release());
  EXPECT_FALSE(first.valid());
  ASSERT_OK_AND_ASSIGN(const LeaseToken second, LeaseToken::Find(stream.get()));
  EXPECT_TRUE(second.valid());
  EXPECT_OK(newer.Release());
  EXPECT_TRUE(
      FailsWith(LeaseToken::Find(stream.get()), absl::StatusCode::kNotFound));
}

TEST_F(Leases, ATokenOutlivesItsLeaseAndOpensNothing) {
  const auto stream = MakeStream();
  const LeaseToken token = Borrow(stream.get(), {.name = "engine"}).token();
  EXPECT_TRUE(FailsWith(Session::Create(token), kMisuse, {"engine"}));
  EXPECT_TRUE(FailsWith(Arena::Create(token), kMisuse, {"engine"}));
}

TEST_F(Leases, EmptyHandlesFailClearly) {
  StreamLease lease;
  Session session;
  Arena arena;
  EXPECT_EQ(lease.stream(), nullptr);
  EXPECT_FALSE(lease.token().valid());
  EXPECT_EQ(session.stats().replays, 0);
  EXPECT_EQ(arena.stats().mapped_bytes, 0);
  for (const absl::Status& status :
       {Session::Create(LeaseToken()).status(),
        Arena::Create(LeaseToken()).status(), arena.Trim(), lease.Release(),
        session.Close(), session.Run(0, [](Recorder&) {}), session.Replay(0),
        session.Evict(0), session.Synchronize(), session.Inspect(0).status()}) {
    EXPECT_TRUE(FailsWith(status, kMisuse, {"empty"}));
  }
}

TEST_F(Release, MovingKeepsALeaseAndAssigningReleasesIt) {
  const LeaseToken token = lease_.token();
  StreamLease moved = std::move(lease_);
  EXPECT_OK(session_.Run(0, Increment, counter_.get()));
  moved = StreamLease();
  EXPECT_FALSE(token.valid());
  EXPECT_EQ(counter_[0], 1);
}

TEST_F(Release, WaitsForReplaysInFlight) {
  WarmUp();
  Gate gate(stream());
  for (int i = 0; i < 3; ++i) EXPECT_OK(session_.Replay(0));
  ExpectWaitsFor(gate, [&] { EXPECT_OK(lease_.Release()); });
  EXPECT_EQ(counter_[0], 3);
}

TEST_F(Release, DoesNotWaitForLaterWorkOfOthers) {
  WarmUp();
  EXPECT_OK(session_.Replay(0));
  const Gate gate(stream());
  EXPECT_OK(lease_.Release());
  EXPECT_EQ(counter_[0], 1);
}

TEST_F(Release, ClosesWhatIsOpenAndSaysWhere) {
  Arena arena = OpenArena(lease_);
  WarmUp();
  EXPECT_OK(lease_.Release());
  EXPECT_TRUE(FailsWith(session_.Run(0, Increment, counter_.get()), kMisuse,
                        {"engine", "lease_test.cc"}));
  EXPECT_TRUE(FailsWith(session_.Replay(0), kMisuse, {"engine"}));
  EXPECT_TRUE(FailsWith(arena.Trim(), kMisuse, {"engine"}));
  EXPECT_EQ(session_.stats().captures, 1);
  EXPECT_EQ(session_.stats().cached_graphs, 0);
  EXPECT_OK(session_.Close());
}

TEST_F(Release, ClosesOnlyWhatItsOwnTokensOpened) {
  StreamLease other_lease = Borrow(stream());
  Session other = Open(other_lease);
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_OK(other.Run(0, IncrementThroughScratch, counter_.get(), 8));
  }
  EXPECT_OK(lease_.Release());
  EXPECT_OK(other.Replay(0));
  EXPECT_OK(other_lease.Release());
  EXPECT_EQ(counter_[0], kCalls + 1);
}

TEST_F(Release, CanBeRefusedWithTheListOfHolders) {
  StreamLease lease =
      Borrow(stream(), {.release_policy = ReleasePolicy::kRefuse});
  ASSERT_OK_AND_ASSIGN(Session session,
                       Session::Create(lease.token(), {.name = "encoder"}));
  Arena arena = OpenArena(lease, {.name = "pool"});
  EXPECT_TRUE(FailsWith(lease.Release(), kMisuse,
                        {"encoder", "pool", "lease_test.cc"}));
  EXPECT_TRUE(lease.token().valid());
  EXPECT_OK(session.Run(0, Increment, counter_.get()));
  EXPECT_OK(session.Close());
  EXPECT_TRUE(FailsWith(lease.Release(), kMisuse, {"pool"}));
  arena = Arena();
  EXPECT_OK(lease.Release());
}

TEST_F(Release, ADestructorCannotRefuseSoItClosesAndReports) {
  StreamLease lease =
      Borrow(stream(), {.release_policy = ReleasePolicy::kRefuse});
  Session session = Open(lease, {.name = "encoder"});
  EXPECT_OK(session.Run(0, Increment, counter_.get()));
  testing::internal::CaptureStderr();
  lease = StreamLease();
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::HasSubstr("encoder"));
  EXPECT_EQ(counter_[0], 1);
  EXPECT_TRUE(FailsWith(session.Run(0, Increment, counter_.get()), kMisuse));
}

TEST_F(ReleaseDeathTest, CanAbortWithTheListOfHolders) {
  StreamLease lease =
      Borrow(stream(), {.release_policy = ReleasePolicy::kAbort});
  Session session = Open(lease, {.name = "encoder"});
  EXPECT_DEATH(lease.Release().IgnoreError(), "encoder");
  EXPECT_OK(session.Close());
  EXPECT_OK(lease.Release());
}

TEST_F(Release, ATimeoutNamesWhoIsBusyAndKeepsRefusingWork) {
  WarmUp();
  Gate gate(stream());
  EXPECT_OK(session_.Replay(0));
  EXPECT_TRUE(FailsWith(lease_.Release(std::chrono::milliseconds(2)),
                        absl::StatusCode::kDeadlineExceeded, {"decoder"}));
  EXPECT_TRUE(FailsWith(session_.Replay(0), kMisuse, {"engine"}));
  EXPECT_FALSE(lease_.token().valid());
  ExpectWaitsFor(gate, [&] {
    EXPECT_OK(lease_.Release(std::chrono::nanoseconds::max()));
  });
  EXPECT_EQ(counter_[0], 1);
}

TEST_F(Release, TheDrainedCallbackRunsOnceAndMayDestroyTheStream) {
  auto own_stream = MakeStream();
  Ints seen;
  StreamLease lease = Borrow(own_stream.get(), {.on_drained = [&] {
                               seen.push_back(counter_[0]);
                               own_stream.reset();
                             }});
  Session session = Open(lease);
  Gate gate(own_stream.get());
  EXPECT_OK(session.Run(0, Increment, counter_.get()));
  ExpectWaitsFor(gate, [&] {
    OnThreads(4, [&](int) {
      EXPECT_OK(lease.Release());
      EXPECT_EQ(counter_[0], 1);
    });
  });
  EXPECT_EQ(seen, Ints({1}));
}

TEST_F(Release, FromInsideABodyIsAnErrorAndNoDeadlock) {
  const Frozen body([&](Recorder& recorder) {
    EXPECT_TRUE(FailsWith(lease_.Release(), kMisuse));
    EXPECT_TRUE(FailsWith(session_.Close(), kMisuse));
    EXPECT_TRUE(FailsWith(session_.Synchronize(), kMisuse));
    EXPECT_TRUE(FailsWith(session_.Run(1, Increment, counter_.get()), kMisuse));
    return Increment(recorder, counter_.get());
  });
  for (int i = 0; i < kCalls; ++i) EXPECT_OK(session_.Run(0, body));
  EXPECT_EQ(Count(), kCalls);
}

TEST_F(Release, ShutdownNamesALiveLeaseAndAllowsNewUse) {
  WarmUp();
  EXPECT_TRUE(FailsWith(Shutdown(), kMisuse, {"engine"}));
  EXPECT_OK(session_.Replay(0));
  EXPECT_OK(lease_.Release());
  EXPECT_OK(Shutdown());
  EXPECT_OK(Shutdown());
  EXPECT_TRUE(FailsWith(session_.Replay(0), kMisuse));
  lease_ = Borrow(stream());
  Reopen({});
  EXPECT_OK(session_.Run(0, IncrementThroughScratch, counter_.get(), 8));
  EXPECT_EQ(Count(), 2);
}

}  // namespace
}  // namespace graphlease::test
