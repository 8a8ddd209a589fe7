// The suite's kernels. Host code sees each as the function that names it in a
// launch, and must not call it. All of them suit any launch shape.

#ifndef GRAPHLEASE_TESTS_CORE_CONTRACT_BACKEND_KERNELS_H_
#define GRAPHLEASE_TESTS_CORE_CONTRACT_BACKEND_KERNELS_H_

#ifdef __CUDACC__
#define GRAPHLEASE_TEST_KERNEL __global__
#else
#define GRAPHLEASE_TEST_KERNEL
#endif

namespace graphlease::test {

struct Quad {
  int values[4];
};

GRAPHLEASE_TEST_KERNEL void AddOneKernel(int* x, int n);
// May be launched with a programmatic edge.
GRAPHLEASE_TEST_KERNEL void DependentAddOneKernel(int* x, int n);
GRAPHLEASE_TEST_KERNEL void FillKernel(int* y, int n, int value);
GRAPHLEASE_TEST_KERNEL void ScaleKernel(const int* x, int* y, int n, int scale);
GRAPHLEASE_TEST_KERNEL void AddKernel(const int* a, const int* b, int* y,
                                      int n);
GRAPHLEASE_TEST_KERNEL void StoreQuadKernel(int* y, Quad quad);
// Kills the context with an illegal address if *flag is set.
GRAPHLEASE_TEST_KERNEL void FaultIfKernel(const int* flag);

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_CORE_CONTRACT_BACKEND_KERNELS_H_
