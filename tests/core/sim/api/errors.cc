// The last error, and the names of errors.

#include <cuda_runtime_api.h>

#include <array>
#include <utility>

#include "tests/core/sim/machine/machine.h"

namespace {

struct ErrorText {
  cudaError_t error;
  const char* name;
  const char* description;
};

#define ERROR_TEXT(error, description) \
  ErrorText { error, #error, description }

constexpr std::array kErrorTexts = {
    ERROR_TEXT(cudaSuccess, "no error"),
    ERROR_TEXT(cudaErrorInvalidValue, "invalid argument"),
    ERROR_TEXT(cudaErrorMemoryAllocation, "out of memory"),
    ERROR_TEXT(cudaErrorInitializationError, "initialization error"),
    ERROR_TEXT(cudaErrorCudartUnloading, "driver shutting down"),
    ERROR_TEXT(cudaErrorInsufficientDriver, "no driver, or too old a one"),
    ERROR_TEXT(cudaErrorInvalidDeviceFunction, "invalid device function"),
    ERROR_TEXT(cudaErrorNoDevice, "no device"),
    ERROR_TEXT(cudaErrorInvalidDevice, "invalid device ordinal"),
    ERROR_TEXT(cudaErrorDeviceUninitialized, "invalid device context"),
    ERROR_TEXT(cudaErrorOperatingSystem, "a system call failed"),
    ERROR_TEXT(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    ERROR_TEXT(cudaErrorIllegalState, "not possible in the present state"),
    ERROR_TEXT(cudaErrorLossyQuery, "the query would lose information"),
    ERROR_TEXT(cudaErrorNotReady, "device not ready"),
    ERROR_TEXT(cudaErrorIllegalAddress, "illegal memory access"),
    ERROR_TEXT(cudaErrorContextIsDestroyed, "context is destroyed"),
    ERROR_TEXT(cudaErrorLaunchFailure, "unspecified launch failure"),
    ERROR_TEXT(cudaErrorNotSupported, "operation not supported"),
    ERROR_TEXT(cudaErrorStreamCaptureUnsupported, "not permitted in a capture"),
    ERROR_TEXT(cudaErrorStreamCaptureInvalidated, "the capture failed earlier"),
    ERROR_TEXT(cudaErrorStreamCaptureMerge, "would merge two captures"),
    ERROR_TEXT(cudaErrorStreamCaptureUnmatched, "not the capture's origin"),
    ERROR_TEXT(cudaErrorStreamCaptureUnjoined, "the capture has unjoined work"),
    ERROR_TEXT(cudaErrorStreamCaptureIsolation, "waits on uncaptured work"),
    ERROR_TEXT(cudaErrorStreamCaptureImplicit,
               "the legacy stream would wait on a capture"),
    ERROR_TEXT(cudaErrorCapturedEvent, "the event was recorded in a capture"),
    ERROR_TEXT(cudaErrorStreamCaptureWrongThread, "not the capture's thread"),
    ERROR_TEXT(cudaErrorGraphExecUpdateFailure, "the graph cannot be updated"),
    ERROR_TEXT(cudaErrorUnknown, "unknown error"),
};

#undef ERROR_TEXT

ErrorText TextOf(cudaError_t error) {
  for (const ErrorText& text : kErrorTexts) {
    if (text.error == error) return text;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

}  // namespace

extern "C" {

cudaError_t cudaGetLastError() {
  return std::exchange(graphlease::sim::this_thread().last_error, cudaSuccess);
}

cudaError_t cudaPeekAtLastError() {
  return graphlease::sim::this_thread().last_error;
}

const char* cudaGetErrorName(cudaError_t error) { return TextOf(error).name; }

const char* cudaGetErrorString(cudaError_t error) {
  return TextOf(error).description;
}

}  // extern "C"
