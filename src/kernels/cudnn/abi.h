// The part of cuDNN 9's graph interface that we use, declared here so that the
// build needs no cuDNN. Where its headers exist, a test compares the two.

#ifndef GRAPHLEASE_SRC_KERNELS_CUDNN_ABI_H_
#define GRAPHLEASE_SRC_KERNELS_CUDNN_ABI_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace graphlease::kernels::cudnn {

// Each enumeration has the size of cuDNN's own.
// NOLINTBEGIN(performance-enum-size)

// Of a descriptor.
enum class Kind : int {
  kPointwise = 0,
  kConvolution = 1,
  kEngine = 2,
  kEngineConfig = 3,
  kHeuristics = 4,
  kExecutionPlan = 5,
  kKnob = 7,
  kForwardOperation = 10,
  kBackwardDataOperation = 12,
  kPointwiseOperation = 13,
  kOperationGraph = 15,
  kVariantPack = 16,
  kTensor = 17,
};

enum class Attribute : int {
  kPointwiseMode = 0,
  kPointwisePrecision = 1,
  kConvolutionPrecision = 100,
  kConvolutionMode = 101,
  kDilations = 102,
  kFilterStrides = 103,
  kPostPaddings = 104,
  kPrePaddings = 105,
  kSpatialDims = 106,
  kHeuristicsMode = 200,
  kHeuristicsGraph = 201,
  kHeuristicsResults = 202,
  kConfigEngine = 300,
  kConfigKnobs = 302,
  kPlanHandle = 400,
  kPlanConfig = 401,
  kPlanWorkspaceSize = 402,
  kKnobType = 600,
  kKnobValue = 601,
  kForwardAlpha = 700,
  kForwardBeta = 701,
  kForwardConvolution = 702,
  kForwardW = 703,
  kForwardX = 704,
  kForwardY = 705,
  kBackwardAlpha = 706,
  kBackwardBeta = 707,
  kBackwardConvolution = 708,
  kBackwardW = 709,
  kBackwardDx = 710,
  kBackwardDy = 711,
  kPointwiseFunction = 750,
  kPointwiseX = 751,
  kPointwiseB = 752,
  kPointwiseY = 753,
  kPointwiseAlpha2 = 755,
  kGraphHandle = 800,
  kGraphOperations = 801,
  kTensorAlignment = 900,
  kTensorType = 901,
  kTensorDims = 902,
  kTensorStrides = 903,
  kTensorId = 906,
  kTensorIsVirtual = 907,
  kPackIds = 1000,
  kPackPointers = 1001,
  kPackWorkspace = 1003,
  kEngineGraph = 1300,
  kEngineIndex = 1301,
  kEngineNumericalNotes = 1303,
  kEngineBehaviorNotes = 1305,
};

// Of an attribute's values.
enum class Type : int {
  kHandle = 0,
  kElementType = 1,
  kBoolean = 2,
  kInt64 = 3,
  kFloat = 4,
  kPointer = 6,
  kConvolutionMode = 7,
  kHeuristicsMode = 8,
  kKnobType = 9,
  kNumericalNote = 11,
  kPointwiseMode = 14,
  kDescriptor = 15,
  kBehaviorNote = 19,
};

enum class ElementType : int { kFloat = 0, kHalf = 2, kBFloat16 = 9 };
enum class ConvolutionMode : int { kCrossCorrelation = 1 };
enum class PointwiseMode : int { kAdd = 0, kRelu = 100 };
enum class HeuristicsMode : int { kFallback = 2, kQuick = 3 };
enum class BehaviorNote : int { kRuntimeCompilation = 0 };
enum class NumericalNote : int {
  kTensorCore = 0,
  kDownConvertInputs = 1,
  kReducedPrecisionReduction = 2,
  kFft = 3,
  kNondeterministic = 4,
  kWinograd = 5,
};

// NOLINTEND(performance-enum-size)

// Those that return an int return zero on success.
struct Api {
  int (*create)(void** handle);
  int (*destroy)(void* handle);
  int (*set_stream)(void* handle, cudaStream_t stream);
  const char* (*error_string)(int status);
  int (*create_descriptor)(Kind kind, void** descriptor);
  int (*destroy_descriptor)(void* descriptor);
  int (*finalize)(void* descriptor);
  int (*set_attribute)(void* descriptor, Attribute attribute, Type type,
                       int64_t count, const void* values);
  int (*get_attribute)(void* descriptor, Attribute attribute, Type type,
                       int64_t capacity, int64_t* count, void* values);
  int (*execute)(void* handle, void* plan, void* variant_pack);
};

}  // namespace graphlease::kernels::cudnn

#endif  // GRAPHLEASE_SRC_KERNELS_CUDNN_ABI_H_
