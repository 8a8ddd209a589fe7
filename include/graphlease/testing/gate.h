#ifndef GRAPHLEASE_TESTING_GATE_H_
#define GRAPHLEASE_TESTING_GATE_H_

#include <cuda_runtime_api.h>

#include <chrono>
#include <source_location>

#include "absl/status/status.h"
#include "graphlease/testing/internal/stream_hold.h"
#include "gtest/gtest.h"

namespace graphlease::testing {

// Holds back all later work on a stream until it is opened or destroyed, so
// that "in flight" is a fact and not a sleep. A gate that has held its stream
// for `timeout` gives way and fails the test, so a deadlock does not hang it.
//
// Gates are independent of each other, and may outlive their stream. While one
// is closed, CUDA blocks in cudaFree(), in cudaFreeHost(), in a kernel's first
// launch and once about 1,000 launches are queued: warm up first, and declare
// the gate after the buffers.
class Gate {
 public:
  explicit Gate(cudaStream_t stream,
                std::chrono::nanoseconds timeout = std::chrono::seconds(10),
                std::source_location where = std::source_location::current())
      : where_(where) {
    Report(hold_.Begin(stream, timeout));
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { Report(hold_.End()); }

  // Does not wait for the work. Idempotent and thread-safe.
  void Open() { hold_.Open(); }

 private:
  void Report(const absl::Status& status) const {
    if (status.ok()) return;
    ADD_FAILURE_AT(where_.file_name(), static_cast<int>(where_.line()))
        << status.message();
  }

  const std::source_location where_;
  internal::StreamHold hold_;
};

}  // namespace graphlease::testing

#endif  // GRAPHLEASE_TESTING_GATE_H_
