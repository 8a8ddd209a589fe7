// The kernels' one definition. A backend includes it inside graphlease::test,
// after defining FirstIndex(), Stride(), AwaitPredecessor() and Fault().

GRAPHLEASE_TEST_KERNEL void AddOneKernel(int* x, int n) {
  for (int i = FirstIndex(); i < n; i += Stride()) ++x[i];
}

GRAPHLEASE_TEST_KERNEL void DependentAddOneKernel(int* x, int n) {
  AwaitPredecessor();
  for (int i = FirstIndex(); i < n; i += Stride()) ++x[i];
}

GRAPHLEASE_TEST_KERNEL void FillKernel(int* y, int n, int value) {
  for (int i = FirstIndex(); i < n; i += Stride()) y[i] = value;
}

GRAPHLEASE_TEST_KERNEL void ScaleKernel(const int* x, int* y, int n,
                                        int scale) {
  for (int i = FirstIndex(); i < n; i += Stride()) y[i] = x[i] * scale;
}

GRAPHLEASE_TEST_KERNEL void AddKernel(const int* a, const int* b, int* y,
                                      int n) {
  for (int i = FirstIndex(); i < n; i += Stride()) y[i] = a[i] + b[i];
}

GRAPHLEASE_TEST_KERNEL void StoreQuadKernel(int* y, Quad quad) {
  for (int i = FirstIndex(); i < 4; i += Stride()) y[i] = quad.values[i];
}

GRAPHLEASE_TEST_KERNEL void FaultIfKernel(const int* flag) {
  if (*flag != 0) Fault();
}

template <typename Visit>
void ForEachKernel(const Visit& visit) {
  visit("AddOneKernel", AddOneKernel);
  visit("DependentAddOneKernel", DependentAddOneKernel);
  visit("FillKernel", FillKernel);
  visit("ScaleKernel", ScaleKernel);
  visit("AddKernel", AddKernel);
  visit("StoreQuadKernel", StoreQuadKernel);
  visit("FaultIfKernel", FaultIfKernel);
}
