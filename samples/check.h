// The samples' error handling: any failure ends the program.

#ifndef GRAPHLEASE_SAMPLES_CHECK_H_
#define GRAPHLEASE_SAMPLES_CHECK_H_

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <cuda_runtime.h>

#include <cstdlib>
#include <iostream>
#include <utility>

inline void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << '\n';
  std::exit(EXIT_FAILURE);
}

inline void Check(cudaError_t error) {
  if (error) Check(absl::InternalError(cudaGetErrorString(error)));
}

template <typename T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

inline void Expect(bool condition, const char* otherwise) {
  if (!condition) Check(absl::InternalError(otherwise));
}

#endif  // GRAPHLEASE_SAMPLES_CHECK_H_
