#include "src/executor/ahead/background_planner.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "src/executor/ahead/exit_hook.h"

namespace graphlease::executor {
namespace {

// A failure is left for the caller to meet, should it come to this key.
std::optional<PlanAhead> TryToPlan(const BackgroundPlanner::Make& make,
                                   PlanKeyView key) {
  try {
    absl::StatusOr<PlanAhead> plan = make(key);
    if (!plan.ok()) return std::nullopt;
    return *std::move(plan);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace

// All that the threads share, which a forked child must not touch.
class BackgroundPlanner::Workshop {
 public:
  Workshop(Make make, size_t max_threads)
      : make_(std::move(make)), max_threads_(max_threads) {}

  ~Workshop() { Close(); }

  void Add(const PlanKey& key) {
    {
      const std::lock_guard lock(mutex_);
      if (closing_ || max_threads_ == 0 || jobs_.size() == kMaxOrders ||
          Find(key) != jobs_.end()) {
        return;
      }
      jobs_.push_back({.key = key});
      if (UnfinishedJobs() > threads_.size()) StartThread();
    }
    ordered_.notify_one();
  }

  std::optional<PlanAhead> Take(PlanKeyView key) {
    Jobs removed;  // Freed once the lock is gone.
    std::unique_lock lock(mutex_);
    for (auto next = jobs_.begin(); next != jobs_.end();) {
      const auto job = next++;
      if (job->stage != Stage::kRunning && job->key != key &&
          ++job->passed_over >= kPatience) {
        removed.splice(removed.end(), jobs_, job);
      }
    }
    auto job = jobs_.end();
    finished_.wait(lock, [&] {
      job = Find(key);
      return job == jobs_.end() || job->stage != Stage::kRunning;
    });
    if (job == jobs_.end()) return std::nullopt;
    removed.splice(removed.end(), jobs_, job);
    return std::move(job->plan);
  }

 private:
  enum class Stage : uint8_t { kWaiting, kRunning, kDone };

  // A running job stays in the list, and its key is read without the lock.
  struct Job {
    PlanKey key;
    Stage stage = Stage::kWaiting;
    int passed_over = 0;
    std::optional<PlanAhead> plan;
  };
  using Jobs = std::list<Job>;

  // Returns once no thread runs, whoever else is closing.
  void Close() {
    const std::lock_guard joining(join_mutex_);
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    ordered_.notify_all();
    for (std::thread& thread : threads_) {
      if (thread.joinable()) thread.join();
    }
  }

  Jobs::iterator Find(PlanKeyView key) {
    return std::ranges::find_if(
        jobs_, [key](const Job& job) { return job.key == key; });
  }

  size_t UnfinishedJobs() const {
    return jobs_.size() - std::ranges::count(jobs_, Stage::kDone, &Job::stage);
  }

  void StartThread() {
    if (threads_.size() == max_threads_) return;
    try {
      threads_.emplace_back([this] { Work(); });
    } catch (const std::system_error&) {
      // Callers plan for themselves what no thread has begun.
      max_threads_ = threads_.size();
    }
  }

  void Work() {
    std::unique_lock lock(mutex_);
    while (!closing_) {
      const auto job = std::ranges::find(jobs_, Stage::kWaiting, &Job::stage);
      if (job == jobs_.end()) {
        ordered_.wait(lock);
        continue;
      }
      job->stage = Stage::kRunning;
      lock.unlock();
      std::optional<PlanAhead> plan = TryToPlan(make_, job->key);
      lock.lock();
      job->plan = std::move(plan);
      job->stage = Stage::kDone;
      finished_.notify_all();
    }
  }

  const Make make_;
  std::mutex join_mutex_;
  std::mutex mutex_;
  std::condition_variable ordered_;
  std::condition_variable finished_;
  Jobs jobs_;  // The oldest first.
  std::vector<std::thread> threads_;
  size_t max_threads_;
  bool closing_ = false;
  // Last, so that it ends first.
  const ExitHook exit_hook_{[this] { Close(); }};
};

size_t BackgroundPlanner::DefaultThreads() {
  constexpr int kMaxThreads = 8;
  cpu_set_t usable;
  // It fails only where there are more processors than the set can hold.
  if (sched_getaffinity(0, sizeof(usable), &usable) != 0) return kMaxThreads;
  return std::min(CPU_COUNT(&usable) / 2, kMaxThreads);
}

BackgroundPlanner::BackgroundPlanner(Make make, size_t max_threads)
    : process_(getpid()),
      workshop_(std::make_unique<Workshop>(std::move(make), max_threads)) {}

BackgroundPlanner::~BackgroundPlanner() {
  if (IsForked()) std::ignore = workshop_.release();
}

void BackgroundPlanner::Order(std::span<const PlanKey> keys) {
  if (IsForked()) return;
  for (const PlanKey& key : keys) workshop_->Add(key);
}

std::optional<PlanAhead> BackgroundPlanner::Take(PlanKeyView key) {
  if (IsForked()) return std::nullopt;
  return workshop_->Take(key);
}

bool BackgroundPlanner::IsForked() const { return getpid() != process_; }

}  // namespace graphlease::executor
