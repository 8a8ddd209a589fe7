// The listener, its watch and the fixture.
//
// The Specimen tests behave, unless GRAPHLEASE_MISBEHAVE is set. Another test
// runs this program again with it set, and reads which of them fail and why.

#include <dlfcn.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "graphlease/testing/fixture.h"
#include "graphlease/testing/listener.h"
#include "src/core/cuda/toolkit.h"
#include "tests/core/contract/fixtures.h"
#include "tests/testing/foreign_library.h"

namespace graphlease::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

[[maybe_unused]] const bool kInstalled =
    (testing::LifetimeListener::Install(), true);

bool Misbehaves() { return std::getenv("GRAPHLEASE_MISBEHAVE") != nullptr; }

StreamLease lease_in_a_global;
Session session_in_a_global;
Arena arena_in_a_global;

TEST(Specimen, DestroysALeasedStreamUnderItsOwnHandler) {
  const ViolationHandler earlier = SetViolationHandler([](const Violation&) {});
  auto stream = MakeStream();
  StreamLease lease = Borrow(stream.get(), {.name = "overtaken"});
  if (!Misbehaves()) lease = StreamLease();
  stream.reset();
  SetViolationHandler(earlier);
}

TEST(Specimen, LeavesThingsOpen) {
  ASSERT_OK_AND_ASSIGN(lease_in_a_global,
                       StreamLease::Create({.name = "left"}));
  session_in_a_global = Open(lease_in_a_global, {.name = "left"});
  arena_in_a_global = OpenArena(lease_in_a_global, {.name = "left"});
  if (!Misbehaves()) lease_in_a_global = StreamLease();
}

TEST(Specimen, IsNotBlamedForEarlierTests) {
  auto stream = MakeStream();
  const StreamLease lease = Borrow(stream.get(), {.name = "intended"});
  stream.reset();
  EXPECT_EQ(testing::TakeViolations().size(), 1);
}

class SpecimenOfASuite : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    lease_ = Borrow(cudaStreamLegacy, {.name = "shared"});
  }
  static void TearDownTestSuite() {
    if (!Misbehaves()) lease_ = StreamLease();
  }

  static inline StreamLease lease_;
};

TEST_F(SpecimenOfASuite, MayUseItsLease) { Open(lease_); }

class SpecimenOfTheFixture : public testing::LeasedStreamTest {
 protected:
  absl::StatusOr<Session> member_ = Session::Create(token());
};

TEST_F(SpecimenOfTheFixture, KeepsASession) {
  PrepareBackend();
  const PinnedBuffer counter({0});
  ASSERT_OK(member_);
  EXPECT_OK(member_->Run(0, Increment, counter.get()));
  EXPECT_CUDA_OK(cudaStreamSynchronize(stream()));
  EXPECT_EQ(counter[0], 1);
  static Session kept;
  ASSERT_OK_AND_ASSIGN(kept, Session::Create(token(), {.name = "kept"}));
  if (!Misbehaves()) kept = Session();
}

TEST(Listener, FailsTheTestsThatMisbehaveAndNoOthers) {
  const std::string command =
      "GRAPHLEASE_MISBEHAVE=1 '" +
      std::filesystem::read_symlink("/proc/self/exe").string() +
      "' --gtest_filter='Specimen*' --gtest_color=no 2>/dev/null";
  std::FILE* const child = popen(command.c_str(), "r");
  ASSERT_NE(child, nullptr);
  std::string output;
  for (int c = 0; (c = std::fgetc(child)) != EOF;)
    output += static_cast<char>(c);
  const int status = pclose(child);
  EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == 1) << status;

  for (const char* expected : {
           "destroyed before its lease.*'overtaken'",
           "FAILED  . Specimen.DestroysALeasedStreamUnderItsOwnHandler",
           "lease 'left' .made at [^ ]*listener_test.cc:[0-9]+. was left open",
           "session 'left' .made at [^ ]* was left open",
           "arena 'left' .made at [^ ]* was left open",
           "FAILED  . Specimen.LeavesThingsOpen",
           "OK . Specimen.IsNotBlamedForEarlierTests",
           "OK . SpecimenOfASuite.MayUseItsLease.*'shared' .* was left open",
           "FAILED  . SpecimenOfASuite: SetUpTestSuite or TearDownTestSuite",
           "session 'kept'.*FAILED  . SpecimenOfTheFixture.KeepsASession",
           " 3 FAILED TESTS",
       }) {
    EXPECT_THAT(output, ContainsRegex(expected));
  }
  EXPECT_THAT(output, Not(HasSubstr("intended")));
  EXPECT_THAT(output, Not(ContainsRegex("lease 'left'.*lease 'left'")));
}

class CuptiWatch : public SessionTest {
 protected:
  void ExpectOneViolation() {
    const std::vector<Violation> violations = testing::TakeViolations();
    EXPECT_EQ(TakeViolations().size(), 1);
    ASSERT_EQ(violations.size(), 1);
    EXPECT_THAT(violations[0].message, HasSubstr("decoder"));
    EXPECT_TRUE(
        FailsWith(session_.Replay(0), kMisuse, {"engine", "destroyed"}));
  }
};

TEST_F(CuptiWatch, DrainsAStreamThatAnotherLibraryDestroys) {
  EXPECT_OK(session_.Capture(0, IncrementThroughScratch, counter_.get(), 64));
  Gate gate(stream());
  EXPECT_OK(session_.Replay(0));
  ExpectWaitsFor(gate, [&] {
    EXPECT_CUDA_OK(DestroyInForeignLibrary(stream_.release()));
  });
  EXPECT_EQ(counter_[0], 1);
  ExpectOneViolation();
}

TEST_F(CuptiWatch, DoesNotRepeatTheGuardsReport) {
  stream_.reset();
  ExpectOneViolation();
}

TEST_F(CuptiWatch, KeepsCallsOffAStreamThatABodyDestroysUnguarded) {
  const absl::Status status = session_.RunEagerly([&](Recorder&) {
    EXPECT_CUDA_OK(DestroyInForeignLibrary(stream_.release()));
  });
  EXPECT_TRUE(FailsWith(status, kMisuse, {"destroyed during the call"}));
  ExpectOneViolation();
}

// A death test's child has no listener, and so no watch of that.
using CuptiWatchDeathTest = SessionTest;

TEST_F(CuptiWatchDeathTest, ComesAndGoesWithValidation) {
  const auto child = [this] {
    for (const bool validate : {true, false, true}) {
      cudaStream_t doomed = MakeStream().release();
      const StreamLease lease = Borrow(doomed);
      Session session = Open(lease, {.validate = validate});
      EXPECT_OK(session.Run(0, Increment, counter_.get()));
      // Ends the watch from inside its own callback.
      EXPECT_CUDA_OK(DestroyInForeignLibrary(doomed));
      EXPECT_EQ(TakeViolations().size(), validate ? 1 : 0);
    }
    EXPECT_EQ(counter_[0], 3);
    ExitWithTestResult();
  };
  EXPECT_EXIT(child(), ::testing::ExitedWithCode(0), "");
}

// CUPTI has one subscriber, and this takes its place as a profiler does.
void HoldCupti() {
  using Callback = void (*)(void*, int, uint32_t, const void*);
  void* subscribe = dlsym(RTLD_DEFAULT, "cuptiSubscribe");
  if (subscribe == nullptr) {
    subscribe = dlsym(dlopen("libcupti.so." GRAPHLEASE_CUDA_MAJOR, RTLD_LAZY),
                      "cuptiSubscribe");
  }
  ASSERT_NE(subscribe, nullptr);
  void* subscriber = nullptr;
  ASSERT_EQ(reinterpret_cast<int (*)(void**, Callback, void*)>(subscribe)(
                &subscriber, [](void*, int, uint32_t, const void*) {}, nullptr),
            0);
}

TEST_F(CuptiWatchDeathTest, SaysWhatIsOffWhenAProfilerHoldsCupti) {
  const auto child = [this] {
    HoldCupti();
    internal::BeginAudit(/*watch=*/true);
    Reopen({.validate = true});
    Reopen({.validate = true});
    WarmUp();
    stream_.reset();
    EXPECT_EQ(internal::EndAudit().size(), 1) << "the guard must still work";
    ExitWithTestResult();
  };
  EXPECT_EXIT(
      child(), ::testing::ExitedWithCode(0),
      ::testing::Matcher<const std::string&>(
          AllOf(ContainsRegex("the listener cannot see streams[^\n]*profiler"),
                ContainsRegex("validation cannot see [^\n]*profiler"),
                Not(ContainsRegex("validation cannot.*validation cannot")))));
}

}  // namespace
}  // namespace graphlease::test
