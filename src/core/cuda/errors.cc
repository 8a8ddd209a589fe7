#include "src/core/cuda/errors.h"

#include <string>

#include "absl/strings/str_cat.h"

namespace graphlease::cuda {
namespace {

struct Meaning {
  absl::StatusCode code;
  const char* remedy;
};

Meaning MeaningOf(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
    case cudaErrorLaunchOutOfResources:
      return {absl::StatusCode::kResourceExhausted, ""};
    case cudaErrorInvalidValue:
    case cudaErrorInvalidDevice:
    case cudaErrorInvalidConfiguration:
    case cudaErrorInvalidClusterSize:
    case cudaErrorCooperativeLaunchTooLarge:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorInvalidResourceHandle:
      return {absl::StatusCode::kInvalidArgument, ""};
    case cudaErrorNoKernelImageForDevice:
      return {absl::StatusCode::kUnavailable,
              ". Build the kernel for this GPU's architecture"};
    case cudaErrorInitializationError:
      return {absl::StatusCode::kUnavailable,
              ". A process forked after CUDA started cannot use CUDA"};
    case cudaErrorNoDevice:
    case cudaErrorStubLibrary:
    case cudaErrorInsufficientDriver:
    case cudaErrorDevicesUnavailable:
    case cudaErrorSystemNotReady:
    case cudaErrorSystemDriverMismatch:
    case cudaErrorCompatNotSupportedOnDevice:
      return {absl::StatusCode::kUnavailable,
              ". graphlease needs an NVIDIA GPU and a driver for "
              "CUDA " GRAPHLEASE_CUDA_MAJOR
              "; "
              "check nvidia-smi and CUDA_VISIBLE_DEVICES"};
    case cudaErrorCudartUnloading:
    case cudaErrorContextIsDestroyed:
      return {absl::StatusCode::kAborted, ". The CUDA context is gone"};
    case cudaErrorAssert:
    case cudaErrorContained:
    case cudaErrorECCUncorrectable:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorTensorMemoryLeak:
      return {absl::StatusCode::kAborted,
              ". The CUDA context is dead and the process must restart; "
              "compute-sanitizer finds a kernel at fault"};
    default:
      return {IsCaptureError(error) ? absl::StatusCode::kFailedPrecondition
                                    : absl::StatusCode::kInternal,
              ""};
  }
}

}  // namespace

absl::Status ToStatus(cudaError_t error, std::string_view what) {
  const Meaning meaning = MeaningOf(error);
  return {
      meaning.code,
      absl::StrCat(std::string(what), " failed with ", cudaGetErrorName(error),
                   " (", cudaGetErrorString(error), ")", meaning.remedy)};
}

void ClearLastError(cudaError_t error) {
  if (cudaPeekAtLastError() == error) cudaGetLastError();
}

bool IsCaptureError(cudaError_t error) {
  return error >= cudaErrorStreamCaptureUnsupported &&
         error <= cudaErrorStreamCaptureWrongThread;
}

}  // namespace graphlease::cuda
