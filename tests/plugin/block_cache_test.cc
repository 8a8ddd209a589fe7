// The plugin's caching allocator, on the simulator, where queued work runs only
// when something waits for it.

#include "plugin/device/block_cache.h"

#include <cuda_runtime_api.h>

#include <cstddef>
#include <limits>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "graphlease/graphlease.h"
#include "gtest/gtest.h"
#include "tests/core/sim/simulator.h"
#include "tests/support/status_matchers.h"

namespace graphlease::plugin {
namespace {

using ::graphlease::test::StatusIs;
using ::testing::_;

constexpr size_t kBytes = 1000;

class BlockCacheTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(lease_, StreamLease::Create());
    ASSERT_OK_AND_ASSIGN(Session session, Session::Create(lease_.token()));
    session_ = std::make_shared<Session>(std::move(session));
    timeline_->AddSession(session_);
  }

  // Host memory will do, since the queued work only stands for a use.
  absl::StatusOr<std::shared_ptr<std::byte>> Take(size_t bytes) {
    if (held_bytes_ + bytes > limit_) return absl::ResourceExhaustedError("");
    ++takes_;
    held_bytes_ += bytes;
    return std::shared_ptr<std::byte>(new std::byte[bytes],
                                      [this, bytes](const std::byte* memory) {
                                        held_bytes_ -= bytes;
                                        delete[] memory;
                                      });
  }

  void* Allocate(size_t bytes = kBytes, const Timeline* stream = nullptr) {
    const absl::StatusOr<void*> block = cache_->Allocate(bytes, stream);
    EXPECT_OK(block);
    return block.value_or(nullptr);
  }

  void QueueWork(Accesses accesses) {
    EXPECT_OK(session_->RunEagerly([](Recorder& recorder) {
      cudaMemsetAsync(*recorder.Scratch<char>(1), 0, 1, recorder.stream());
    }));
    uses_.NoteWork(timeline_, accesses);
  }

  void FreeUnderQueuedWork(void* block) {
    const std::span inside(static_cast<std::byte*>(block) + kBytes / 2, 1);
    QueueWork({.writes = {&inside, 1}});
    cache_->Free(block);
  }

  StreamLease lease_;
  std::shared_ptr<Session> session_;
  std::shared_ptr<Timeline> timeline_ = std::make_shared<Timeline>();
  UseTracker uses_;
  size_t limit_ = std::numeric_limits<size_t>::max();
  size_t held_bytes_ = 0;
  int takes_ = 0;
  std::unique_ptr<BlockCache> cache_ = std::make_unique<BlockCache>(
      [this](size_t bytes) { return Take(bytes); }, &uses_);
};

TEST_F(BlockCacheTest, EachRoundGetsTheSameBlocksInTheSameOrder) {
  std::set<std::vector<void*>> rounds;
  for (int round = 0; round < 5; ++round) {
    const std::vector<void*> blocks = {Allocate(), Allocate(), Allocate()};
    for (void* block : blocks) cache_->Free(block);
    if (round > 0) rounds.insert(blocks);
  }
  EXPECT_EQ(rounds.size(), 1);
  EXPECT_EQ(takes_, 3);
}

TEST_F(BlockCacheTest, ABusyBlockServesItsOwnStreamWithoutAWait) {
  void* block = Allocate();
  FreeUnderQueuedWork(block);
  EXPECT_EQ(Allocate(kBytes, timeline_.get()), block);
  EXPECT_GT(sim::PendingWork(), 0);
}

TEST_F(BlockCacheTest, ABusyBlockServesOthersOnlyAfterAWait) {
  void* block = Allocate();
  FreeUnderQueuedWork(block);
  const Timeline other_stream;
  EXPECT_NE(Allocate(kBytes, &other_stream), block);
  EXPECT_NE(Allocate(), block);
  ASSERT_OK(timeline_->Wait());
  EXPECT_EQ(Allocate(), block);
}

TEST_F(BlockCacheTest, ACallerWhoNeverWaitsTakesBoundedMemory) {
  for (int run = 0; run < 10 * BlockCache::kMaxBusyBlocks; ++run) {
    void* block = Allocate();
    EXPECT_FALSE(uses_.IsBusy(block));
    FreeUnderQueuedWork(block);
  }
  EXPECT_EQ(takes_, BlockCache::kMaxBusyBlocks);
}

TEST_F(BlockCacheTest, EndingWaitsForTheWorkOnItsBlocks) {
  FreeUnderQueuedWork(Allocate());
  ASSERT_GT(sim::PendingWork(), 0);
  cache_.reset();
  EXPECT_EQ(sim::PendingWork(), 0);
  EXPECT_EQ(held_bytes_, 0);
}

TEST_F(BlockCacheTest, BlocksOutliveTheirSessionAndStream) {
  void* block = Allocate();
  FreeUnderQueuedWork(block);
  ASSERT_OK(lease_.Release());
  EXPECT_OK(uses_.WaitUntilIdle(block));
  EXPECT_EQ(Allocate(), block);
}

TEST_F(BlockCacheTest, FreedBlocksMakeRoomWhenMemoryRunsOut) {
  limit_ = 8192;
  cache_->Free(Allocate(4096));
  EXPECT_NE(Allocate(8192), nullptr);
  for (const size_t bytes : {size_t{1}, std::numeric_limits<size_t>::max()}) {
    EXPECT_THAT(cache_->Allocate(bytes, nullptr),
                StatusIs(absl::StatusCode::kResourceExhausted, _));
  }
}

TEST_F(BlockCacheTest, AStreamWaitsForAnothersWritesButNotItsReads) {
  const std::span block(static_cast<std::byte*>(Allocate()), kBytes);
  const std::span<const std::byte> constant = block;
  const Accesses read = {.reads = {&constant, 1}};
  const Accesses write = {.writes = {&block, 1}};
  const Timeline other_stream;
  const auto waits = [&](Accesses first, const Timeline* on, Accesses second) {
    QueueWork(first);
    EXPECT_OK(uses_.WaitForConflicts(on, second));
    const bool waited = sim::PendingWork() == 0;
    EXPECT_OK(timeline_->Wait());
    return waited;
  };
  EXPECT_TRUE(waits(write, &other_stream, read));
  EXPECT_TRUE(waits(read, &other_stream, write));
  EXPECT_FALSE(waits(read, &other_stream, read));
  EXPECT_FALSE(waits(write, timeline_.get(), write));
}

TEST_F(BlockCacheTest, ASharedBlockServesNobodyElseWhileItsOwnerLives) {
  std::vector<std::span<std::byte>> blocks;
  for (int i = 0; i <= BlockCache::kMaxBusyBlocks; ++i) {
    blocks.emplace_back(static_cast<std::byte*>(Allocate()), kBytes);
  }
  UseTracker::Shares shares = uses_.Share({.writes = blocks});
  for (const auto block : blocks) cache_->Free(block.data());
  Allocate();
  EXPECT_EQ(takes_, blocks.size() + 1);
  shares.pop_back();
  EXPECT_EQ(Allocate(), blocks.back().data());
  cache_.reset();
  EXPECT_GE(held_bytes_, shares.size() * kBytes);
  shares.clear();
  EXPECT_EQ(held_bytes_, 0);
}

TEST_F(BlockCacheTest, AnEndedStreamIsForgottenUnlessABlockWaitsForIt) {
  const std::span block(static_cast<std::byte*>(Allocate()), kBytes);
  const auto work_on_a_passing_stream = [&](Accesses accesses) {
    const auto timeline = std::make_shared<Timeline>();
    uses_.NoteWork(timeline, accesses);
    return std::weak_ptr(timeline);
  };
  const auto without_blocks = work_on_a_passing_stream({});
  const auto writer = work_on_a_passing_stream({.writes = {&block, 1}});
  EXPECT_OK(uses_.WaitForConflicts(timeline_.get(), {}));
  EXPECT_TRUE(without_blocks.expired());
  EXPECT_TRUE(uses_.IsBusy(block.data()));
  EXPECT_OK(uses_.WaitForConflicts(timeline_.get(), {.writes = {&block, 1}}));
  EXPECT_FALSE(uses_.IsBusy(block.data()));
  EXPECT_OK(uses_.WaitForConflicts(timeline_.get(), {}));
  EXPECT_TRUE(writer.expired());
  cache_->Free(block.data());
}

TEST_F(BlockCacheTest, SizesThatComeBackStopTakingMemory) {
  int takes_before = 0;
  for (int round = 0; round < 3; ++round) {
    takes_before = takes_;
    for (size_t megabytes = 1; megabytes <= 64; ++megabytes) {
      cache_->Free(Allocate(megabytes << 20));
    }
  }
  EXPECT_EQ(takes_, takes_before);
}

TEST_F(BlockCacheTest, GrowingTensorsDoNotPileUp) {
  constexpr size_t kLargest = size_t{64} << 20;
  for (size_t bytes = kLargest / 64; bytes <= kLargest;
       bytes += kLargest / 64) {
    cache_->Free(Allocate(bytes));
    EXPECT_LE(held_bytes_, 2 * kLargest);
  }
}

}  // namespace
}  // namespace graphlease::plugin
