// Times recorded kernels on random data, for the benchmarks of products.

#ifndef GRAPHLEASE_TESTS_BENCHMARKS_GRAPH_TIMER_H_
#define GRAPHLEASE_TESTS_BENCHMARKS_GRAPH_TIMER_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/graphlease.h"
#include "src/kernels/launch/cards.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Its events and its memory last until the program ends.
class GraphTimer {
 public:
  using Body = std::function<absl::Status(Recorder&)>;

  struct Timing {
    // Of one replay.
    double microseconds;
    size_t nodes;
  };

  absl::Status Start(size_t bytes);

  // Fills the memory with normally distributed floats of `type`, since zeros
  // would run faster than real data.
  absl::Status Fill(DataType type) const;

  // Both wait until they are done.
  absl::Status Copy(void* to, const void* from, size_t bytes) const;
  absl::Status Spoil(void* to, size_t bytes) const;

  absl::Status RunEagerly(const Body& body);
  absl::StatusOr<Timing> Time(const Body& body);

  std::byte* memory() const { return memory_; }
  const kernels::Card& device() const { return device_; }

 private:
  StreamLease lease_;
  Session session_;
  kernels::Card device_;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
  std::byte* memory_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_TESTS_BENCHMARKS_GRAPH_TIMER_H_
