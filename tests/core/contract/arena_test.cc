// Scratch, and the arenas behind it.

#include <cstdint>

#include "src/base/status_macros.h"
#include "tests/core/contract/fixtures.h"

namespace graphlease::test {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

class Arenas : public SessionTest {
 protected:
  Arenas() { Reopen({.arena = &arena_}); }

  // Adds one to the counter through `mebibytes` of scratch, under that key.
  absl::Status Use(Session& session, int mebibytes) {
    return session.Run(mebibytes, IncrementThroughScratch, counter_.get(),
                       mebibytes * kMebibyte / sizeof(int));
  }

  void Record(Session& session, int mebibytes) {
    for (int i = 0; i < kCalls; ++i) EXPECT_OK(Use(session, mebibytes));
  }

  void ExpectMappedJustCovers(size_t bytes) {
    const ArenaStats stats = arena_.stats();
    EXPECT_GE(stats.mapped_bytes, bytes);
    EXPECT_LE(stats.mapped_bytes, bytes + stats.granule_bytes);
  }

  Arena arena_ =
      OpenArena(lease_, {.name = "pool", .limit_bytes = 32 * kMebibyte});
};

using Scratch = SessionTest;

TEST_F(Scratch, BlocksAreAlignedAndApart) {
  const auto body = [](Recorder& recorder, int* sum) {
    GL_ASSIGN_OR_RETURN(const char* odd, recorder.Scratch<char>(3));
    GL_ASSIGN_OR_RETURN(int* a, recorder.Scratch<int>(100));
    GL_RETURN_IF_ERROR(recorder.Scratch<int>(0).status());
    GL_ASSIGN_OR_RETURN(int* b, recorder.Scratch<int>(100));
    for (const void* block : std::initializer_list<const void*>{odd, a, b}) {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % 256, 0);
    }
    GL_RETURN_IF_ERROR(FillWith(recorder, a, 100, 40));
    GL_RETURN_IF_ERROR(FillWith(recorder, b, 100, 2));
    return recorder.Launch("add", AddKernel, kShape, a + 99, b, sum, 1);
  };
  for (int i = 0; i < kCalls; ++i) {
    counter_[0] = 0;
    EXPECT_OK(session_.Run(0, body, counter_.get()));
    EXPECT_EQ(Count(), 42);
  }
}

TEST_F(Scratch, IsMappedOnFirstUseAndGivenBackOnClose) {
  WarmUp();
  EXPECT_EQ(session_.stats().scratch_bytes, 0);
  EXPECT_OK(session_.Run(1, IncrementThroughScratch, counter_.get(), 1000));
  EXPECT_GE(session_.stats().scratch_bytes, 4000);
  EXPECT_OK(session_.Close());
  EXPECT_EQ(session_.stats().scratch_bytes, 0);
}

TEST_F(Scratch, ImpossibleSizesAreRefusedAndTheSessionStaysUsable) {
  const auto ask = [&](size_t count) {
    return session_.Run(0, IncrementThroughScratch, counter_.get(), count);
  };
  EXPECT_TRUE(FailsWith(ask(SIZE_MAX / 2), kBadArgument));
  EXPECT_FALSE(ask(SIZE_MAX / sizeof(int)).ok());
  EXPECT_TRUE(FailsWith(ask(size_t{1} << 45), kExhausted));
  EXPECT_OK(ask(8));
  EXPECT_EQ(Count(), 1);
}

TEST_F(Scratch, ASessionsOwnArenaHasALimit) {
  Reopen({.scratch_limit_bytes = 1024});
  EXPECT_OK(session_.Run(0, IncrementThroughScratch, counter_.get(), 256));
  EXPECT_TRUE(
      FailsWith(session_.Run(0, IncrementThroughScratch, counter_.get(), 257),
                kExhausted, {"decoder", "limit"}));
  EXPECT_EQ(Count(), 1);
}

TEST_F(Arenas, TheNeedIsTheLargestAndNotTheSum) {
  Session other = Open(lease_, {.arena = &arena_});
  for (const int mebibytes : {1, 2, 7}) Record(session_, mebibytes);
  Record(other, 4);
  EXPECT_EQ(arena_.stats().needed_bytes, 7 * kMebibyte);
  EXPECT_EQ(arena_.stats().peak_bytes, 7 * kMebibyte);
  ExpectMappedJustCovers(7 * kMebibyte);
  EXPECT_OK(session_.Close());
  EXPECT_EQ(arena_.stats().needed_bytes, 4 * kMebibyte);
  EXPECT_OK(other.Replay(4));
  EXPECT_OK(other.Synchronize());
  EXPECT_EQ(counter_[0], 4 * kCalls + 1);
}

TEST_F(Arenas, GrowingMovesNothingUnderALiveGraph) {
  Record(session_, 1);
  Record(session_, 16);
  EXPECT_OK(session_.Replay(1));
  EXPECT_EQ(Count(), 2 * kCalls + 1);
  EXPECT_EQ(session_.stats().captures, 2);
}

TEST_F(Arenas, TrimKeepsWhatCachedGraphsNeed) {
  Record(session_, 3);
  EXPECT_OK(Use(session_, 16));
  EXPECT_OK(arena_.Trim());
  ExpectMappedJustCovers(3 * kMebibyte);
  EXPECT_EQ(arena_.stats().peak_bytes, 16 * kMebibyte);
  const Ints pattern(kMebibyte, 0x5A5A5A5A);
  const DeviceBuffer neighbour(pattern);
  EXPECT_OK(session_.Replay(3));
  EXPECT_OK(Use(session_, 16));
  EXPECT_EQ(Count(), kCalls + 3);
  EXPECT_TRUE(neighbour.Read() == pattern);
}

TEST_F(Arenas, TrimGivesBackTheTailOfOneLargeGrowth) {
  EXPECT_OK(Use(session_, 16));
  Record(session_, 3);
  EXPECT_OK(arena_.Trim());
  ExpectMappedJustCovers(3 * kMebibyte);
  EXPECT_OK(session_.Replay(3));
  EXPECT_EQ(Count(), kCalls + 2);
}

TEST_F(Arenas, TrimWaitsForAnEvictedGraphInFlight) {
  Record(session_, 3);
  Gate gate(stream());
  EXPECT_OK(session_.Replay(3));
  EXPECT_OK(session_.Evict(3));
  ExpectWaitsFor(gate, [&] { EXPECT_OK(arena_.Trim()); });
  EXPECT_EQ(counter_[0], kCalls + 1);
  EXPECT_EQ(arena_.stats().mapped_bytes, 0);
}

TEST_F(Arenas, TheLimitNamesTheArenaAndIsNoFallback) {
  for (int i = 0; i < kCalls; ++i) {
    EXPECT_TRUE(FailsWith(Use(session_, 33), kExhausted, {"pool"}));
  }
  EXPECT_OK(Use(session_, 32));
  EXPECT_EQ(Count(), 1);
  EXPECT_EQ(session_.stats().fallbacks, 0);
}

TEST_F(Arenas, TheMemoryOutlivesTheHandleWhileASessionUsesIt) {
  Record(session_, 1);
  arena_ = Arena();
  EXPECT_OK(session_.Replay(1));
  Record(session_, 5);
  EXPECT_EQ(Count(), 2 * kCalls + 1);
}

TEST_F(Arenas, OneOfAnotherLeaseOrAnEmptyOneIsRefused) {
  const StreamLease other = Borrow(stream());
  const Arena empty;
  EXPECT_TRUE(FailsWith(Session::Create(other.token(), {.arena = &arena_}),
                        kBadArgument, {"pool"}));
  EXPECT_FALSE(Session::Create(lease_.token(), {.arena = &empty}).ok());
}

}  // namespace
}  // namespace graphlease::test
