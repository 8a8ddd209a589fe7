// Ends or forks a real process in the way that its argument names, with work in
// flight. test_processes.py runs it, on the simulator and on a GPU.

#include <cuda_runtime_api.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "graphlease/graphlease.h"
#include "src/base/status_macros.h"

namespace graphlease {
namespace {

constexpr int kRuns = 20;
constexpr size_t kScratchBytes = size_t{1} << 20;

constinit std::atomic<int> finished_runs = 0;
constinit std::atomic<bool> exit_has_begun = false;

// Older than CUDA's state, so their destructors run after it has gone.
StreamLease global_lease;
Session global_session;

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s\n", status.ToString().c_str());
  std::_Exit(EXIT_FAILURE);
}

absl::Status Work(Recorder& recorder) {
  GL_ASSIGN_OR_RETURN(char* scratch, recorder.Scratch<char>(kScratchBytes));
  cudaMemsetAsync(scratch, 0, 1024, recorder.stream());
  cudaLaunchHostFunc(
      recorder.stream(), [](void*) { ++finished_runs; }, nullptr);
  return absl::OkStatus();
}

absl::Status Open(StreamLease& lease, Session& session) {
  GL_ASSIGN_OR_RETURN(lease, StreamLease::Create());
  GL_ASSIGN_OR_RETURN(session,
                      Session::Create(lease.token(), {.trust_bodies = true}));
  return session.Capture(0, Work);
}

absl::Status RunAll(Session& session) {
  for (int run = 0; run < kRuns; ++run) GL_RETURN_IF_ERROR(session.Replay(0));
  return absl::OkStatus();
}

void PrintFinishedRuns() {
  std::printf("%d of %d runs finished\n", finished_runs.load(), kRuns);
  std::fflush(stdout);
}

void HoldUntilExit(void* /*unused*/) {
  while (!exit_has_begun) std::this_thread::yield();
  // Only gives an exit that fails to wait the time to show it.
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

// Exit handlers run newest first: the hold ends, the library drains, the count
// is printed, and only then CUDA ends.
void QueueWorkForExit() {
  cudaFree(nullptr);
  std::atexit(PrintFinishedRuns);
  Require(Open(global_lease, global_session));
  std::atexit([] { exit_has_begun = true; });
  cudaLaunchHostFunc(global_lease.stream(), HoldUntilExit, nullptr);
  Require(RunAll(global_session));
}

// The thread's handles are never destroyed, so only the library can stop it.
void KeepRunningOnAnotherThread() {
  auto* const lease = new StreamLease;
  auto* const session = new Session;
  Require(Open(*lease, *session));
  const auto fill = [](Recorder& recorder) {
    GL_ASSIGN_OR_RETURN(char* scratch, recorder.Scratch<char>(kScratchBytes));
    cudaMemsetAsync(scratch, 0, 1024, recorder.stream());
    return absl::OkStatus();
  };
  Require(session->Capture(1, fill));
  std::thread([session] {
    while (session->Replay(1).ok()) continue;
  }).detach();
  while (session->stats().replays == 0) std::this_thread::yield();
}

void Use(const char* who) {
  finished_runs = 0;
  absl::Status status;
  if (!global_lease.token().valid())
    status = Open(global_lease, global_session);
  if (status.ok()) status = RunAll(global_session);
  if (status.ok()) status = global_session.Synchronize();
  std::printf("%s: %s, ", who, status.ToString().c_str());
  PrintFinishedRuns();
}

int Fork() {
  const pid_t child = fork();
  if (child == 0) {
    Use("child");
    return EXIT_SUCCESS;
  }
  int status = -1;
  waitpid(child, &status, 0);
  std::printf("the child's status is %d\n", status);
  Use("parent");
  return EXIT_SUCCESS;
}

int Main(std::string_view how) {
  if (how == "use-then-fork") Use("parent");
  if (how == "use-then-fork" || how == "fork-then-use") return Fork();
  QueueWorkForExit();
  if (how == "exit") std::exit(EXIT_SUCCESS);
  if (how == "exit-from-a-body") {
    Require(
        global_session.RunEagerly([](Recorder&) { std::exit(EXIT_SUCCESS); }));
  }
  if (how == "return-under-a-thread") KeepRunningOnAnotherThread();
  return how.starts_with("return") ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace graphlease

int main(int argc, char** argv) {
  return argc == 2 ? graphlease::Main(argv[1]) : EXIT_FAILURE;
}
