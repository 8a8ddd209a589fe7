// Bodies that need nvcc.

#ifndef GRAPHLEASE_TESTS_LIBRARIES_BODIES_H_
#define GRAPHLEASE_TESTS_LIBRARIES_BODIES_H_

#include "absl/status/status.h"
#include "graphlease/graphlease.h"

namespace graphlease::test {

absl::Status SortWithCub(Recorder& recorder, const float* x, float* y, int n);
absl::Status ScanWithCub(Recorder& recorder, const float* x, float* y, int n);
void NegateWithThrust(Recorder& recorder, const float* x, float* y, int n);
// Allocates, waits for the stream, and throws if either fails.
void SortWithThrust(Recorder& recorder, const float* x, float* y, int n);
// y = x + 1, reversed after a barrier of the whole grid.
absl::Status ReverseCooperatively(Recorder& recorder, In<float> x,
                                  Out<float> y);

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_LIBRARIES_BODIES_H_
