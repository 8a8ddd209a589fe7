// What the random test knows of streams, leases and sessions. Threads overlap,
// so a thing's end is a span of time: a call that lies before it must work, a
// call after it must be refused, and one that overlaps it may do either.

#ifndef GRAPHLEASE_TESTS_CORE_LIFETIMES_MODEL_H_
#define GRAPHLEASE_TESTS_CORE_LIFETIMES_MODEL_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>

namespace graphlease::test {

// A session's end comes with its lease's at the latest, and that with its
// stream's.
class Ending {
 public:
  explicit Ending(std::shared_ptr<const Ending> outer = nullptr)
      : outer_(std::move(outer)) {}

  void Begin() { begun_ = true; }
  void Finish() { finished_ = true; }

  bool begun_by_itself() const { return begun_; }
  bool begun() const { return begun_ || (outer_ && outer_->begun()); }
  bool finished() const { return finished_ || (outer_ && outer_->finished()); }

 private:
  const std::shared_ptr<const Ending> outer_;
  std::atomic<bool> begun_ = false;
  std::atomic<bool> finished_ = false;
};

// A few things that all threads share. One that is replaced ends on whichever
// thread uses it last.
template <typename T, size_t kSize>
class Pool {
 public:
  std::shared_ptr<T> Get(size_t choice) {
    const std::lock_guard lock(mutex_);
    return slots_[choice % kSize];
  }

  // Prefers the place of one that has ended.
  void Put(size_t choice, std::shared_ptr<T> thing) {
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < kSize; ++i) {
      if (slots_[i] == nullptr || slots_[i]->ending->begun()) choice = i;
    }
    slots_[choice % kSize].swap(thing);
  }

 private:
  std::mutex mutex_;
  std::array<std::shared_ptr<T>, kSize> slots_;
};

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_CORE_LIFETIMES_MODEL_H_
