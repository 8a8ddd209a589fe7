#pragma once
#include <cuda_runtime.h>
#include <cstdlib>
inline int Tune(const char* name, int value) {
  const char* text = getenv(name);
  return text ? atoi(text) : value;
}
template <typename K> void Carve(K kernel, const char* name, int value) {
  cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), cudaFuncAttributePreferredSharedMemoryCarveout, Tune(name, value));
}
