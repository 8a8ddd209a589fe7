// Linked into each program or shared library that uses graphlease::graphlease.
// With --wrap=NAME for each name in calls.inc, the linker sends its calls here.

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>

#include "src/core/lease/enforcement.h"
#include "src/core/runtime/guarded_call.h"

namespace {

using graphlease::internal::GuardedCall;
using graphlease::internal::GuardedInvoke;
using enum graphlease::internal::CallKind;

GuardedCall OnDefault(cudaStream_t default_stream, GuardedCall call) {
  if (call.stream == nullptr) call.stream = default_stream;
  return call;
}

// A program that wraps a driver call need not link the driver for our sake.
template <typename Function>
Function* DriverFunction(std::atomic<void*>& known, const char* symbol) {
  if (known == nullptr)
    known = graphlease::internal::GuardedDriverFunction(symbol);
  return reinterpret_cast<Function*>(known.load());
}

}  // namespace

// Weak, since several libraries in one link may each bring a copy. Protected,
// so that each calls its own runtime; hidden, it would fail any link with a
// shared library that leaves the call for others to supply.
#define WRAPPER extern "C" __attribute__((weak, visibility("protected")))

// The real function is weak too, since not every runtime has them all.
#define WRAP_RUNTIME(symbol, name, stream, parameters, arguments, ...)      \
  extern "C" __attribute__((                                                \
      weak, visibility("default"))) cudaError_t __real_##symbol parameters; \
  WRAPPER cudaError_t __wrap_##symbol parameters {                          \
    return GuardedInvoke(OnDefault(stream, {name, __VA_ARGS__}),            \
                         [&] { return __real_##symbol arguments; });        \
  }

#define WRAP_DRIVER(symbol, name, stream, parameters, arguments, ...) \
  WRAPPER CUresult __wrap_##symbol parameters {                       \
    static std::atomic<void*> known;                                  \
    auto* const real =                                                \
        DriverFunction<decltype(__wrap_##symbol)>(known, #symbol);    \
    if (real == nullptr) return CUDA_ERROR_STUB_LIBRARY;              \
    return static_cast<CUresult>(GuardedInvoke(                       \
        OnDefault(stream, {name, __VA_ARGS__}),                       \
        [&] { return static_cast<cudaError_t>(real arguments); }));   \
  }

#define RUNTIME(name, ...) WRAP_RUNTIME(name, #name, nullptr, __VA_ARGS__)
#define DRIVER(name, ...) WRAP_DRIVER(name, #name, nullptr, __VA_ARGS__)
// A call on a stream has a twin for `--default-stream per-thread`.
#define RUNTIME_ON_STREAM(name, twin, ...)                 \
  WRAP_RUNTIME(name, #name, cudaStreamLegacy, __VA_ARGS__) \
  WRAP_RUNTIME(name##_##twin, #name, cudaStreamPerThread, __VA_ARGS__)
#define DRIVER_ON_STREAM(name, twin, ...)                 \
  WRAP_DRIVER(name, #name, cudaStreamLegacy, __VA_ARGS__) \
  WRAP_DRIVER(name##_##twin, #name, cudaStreamPerThread, __VA_ARGS__)

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,performance-no-int-to-ptr,google-runtime-int)
#include "src/guard/calls.inc"

// Not weak: this reference is what pulls in a static runtime.
extern "C" cudaError_t __real_cudaStreamDestroy(cudaStream_t stream);

WRAPPER cudaError_t __wrap_cudaStreamDestroy(cudaStream_t stream) {
  return GuardedInvoke({"cudaStreamDestroy", kDestroyStream, stream}, [&] {
    return graphlease::internal::GuardedStreamDestroy(stream,
                                                      __real_cudaStreamDestroy);
  });
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,performance-no-int-to-ptr,google-runtime-int)
