// Compiles only if our declarations of cuDNN agree with its own headers.

#include <cudnn_graph.h>

#include "src/kernels/cudnn/abi.h"

namespace graphlease::kernels::cudnn {
namespace {

template <typename Ours, typename Theirs>
constexpr bool Same(Ours ours, Theirs theirs) {
  return sizeof(Ours) == sizeof(Theirs) &&
         static_cast<int>(ours) == static_cast<int>(theirs);
}

static_assert(Same(Kind::kPointwise, CUDNN_BACKEND_POINTWISE_DESCRIPTOR));
static_assert(Same(Kind::kConvolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR));
static_assert(Same(Kind::kEngine, CUDNN_BACKEND_ENGINE_DESCRIPTOR));
static_assert(Same(Kind::kEngineConfig, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
static_assert(Same(Kind::kHeuristics, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR));
static_assert(Same(Kind::kExecutionPlan,
                   CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR));
static_assert(Same(Kind::kKnob, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR));
static_assert(Same(Kind::kForwardOperation,
                   CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR));
static_assert(
    Same(Kind::kBackwardDataOperation,
         CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR));
static_assert(Same(Kind::kPointwiseOperation,
                   CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR));
static_assert(Same(Kind::kOperationGraph,
                   CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR));
static_assert(Same(Kind::kVariantPack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR));
static_assert(Same(Kind::kTensor, CUDNN_BACKEND_TENSOR_DESCRIPTOR));

static_assert(Same(Attribute::kPointwiseMode, CUDNN_ATTR_POINTWISE_MODE));
static_assert(Same(Attribute::kPointwisePrecision,
                   CUDNN_ATTR_POINTWISE_MATH_PREC));
static_assert(Same(Attribute::kConvolutionPrecision,
                   CUDNN_ATTR_CONVOLUTION_COMP_TYPE));
static_assert(Same(Attribute::kConvolutionMode,
                   CUDNN_ATTR_CONVOLUTION_CONV_MODE));
static_assert(Same(Attribute::kDilations, CUDNN_ATTR_CONVOLUTION_DILATIONS));
static_assert(Same(Attribute::kFilterStrides,
                   CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES));
static_assert(Same(Attribute::kPostPaddings,
                   CUDNN_ATTR_CONVOLUTION_POST_PADDINGS));
static_assert(Same(Attribute::kPrePaddings,
                   CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS));
static_assert(Same(Attribute::kSpatialDims,
                   CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS));
static_assert(Same(Attribute::kHeuristicsMode, CUDNN_ATTR_ENGINEHEUR_MODE));
static_assert(Same(Attribute::kHeuristicsGraph,
                   CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
static_assert(Same(Attribute::kHeuristicsResults,
                   CUDNN_ATTR_ENGINEHEUR_RESULTS));
static_assert(Same(Attribute::kConfigEngine, CUDNN_ATTR_ENGINECFG_ENGINE));
static_assert(Same(Attribute::kConfigKnobs, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES));
static_assert(Same(Attribute::kKnobType, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE));
static_assert(Same(Attribute::kKnobValue, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
static_assert(Same(Attribute::kEngineGraph, CUDNN_ATTR_ENGINE_OPERATION_GRAPH));
static_assert(Same(Attribute::kEngineIndex, CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
static_assert(Same(Attribute::kPlanHandle, CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
static_assert(Same(Attribute::kPlanConfig,
                   CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
static_assert(Same(Attribute::kPlanWorkspaceSize,
                   CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
static_assert(Same(Attribute::kForwardAlpha,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA));
static_assert(Same(Attribute::kForwardBeta,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA));
static_assert(Same(Attribute::kForwardConvolution,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC));
static_assert(Same(Attribute::kForwardW,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W));
static_assert(Same(Attribute::kForwardX,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X));
static_assert(Same(Attribute::kForwardY,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y));
static_assert(Same(Attribute::kBackwardAlpha,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA));
static_assert(Same(Attribute::kBackwardBeta,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA));
static_assert(Same(Attribute::kBackwardConvolution,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC));
static_assert(Same(Attribute::kBackwardW,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W));
static_assert(Same(Attribute::kBackwardDx,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX));
static_assert(Same(Attribute::kBackwardDy,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY));
static_assert(Same(Attribute::kPointwiseFunction,
                   CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR));
static_assert(Same(Attribute::kPointwiseX,
                   CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
static_assert(Same(Attribute::kPointwiseB,
                   CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
static_assert(Same(Attribute::kPointwiseY,
                   CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
static_assert(Same(Attribute::kPointwiseAlpha2,
                   CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2));
static_assert(Same(Attribute::kGraphHandle, CUDNN_ATTR_OPERATIONGRAPH_HANDLE));
static_assert(Same(Attribute::kGraphOperations, CUDNN_ATTR_OPERATIONGRAPH_OPS));
static_assert(Same(Attribute::kTensorAlignment,
                   CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
static_assert(Same(Attribute::kTensorType, CUDNN_ATTR_TENSOR_DATA_TYPE));
static_assert(Same(Attribute::kTensorDims, CUDNN_ATTR_TENSOR_DIMENSIONS));
static_assert(Same(Attribute::kTensorStrides, CUDNN_ATTR_TENSOR_STRIDES));
static_assert(Same(Attribute::kTensorId, CUDNN_ATTR_TENSOR_UNIQUE_ID));
static_assert(Same(Attribute::kTensorIsVirtual, CUDNN_ATTR_TENSOR_IS_VIRTUAL));
static_assert(Same(Attribute::kPackIds, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS));
static_assert(Same(Attribute::kPackPointers,
                   CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS));
static_assert(Same(Attribute::kPackWorkspace,
                   CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
static_assert(Same(Attribute::kEngineNumericalNotes,
                   CUDNN_ATTR_ENGINE_NUMERICAL_NOTE));
static_assert(Same(Attribute::kEngineBehaviorNotes,
                   CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE));

static_assert(Same(Type::kHandle, CUDNN_TYPE_HANDLE));
static_assert(Same(Type::kElementType, CUDNN_TYPE_DATA_TYPE));
static_assert(Same(Type::kBoolean, CUDNN_TYPE_BOOLEAN));
static_assert(Same(Type::kInt64, CUDNN_TYPE_INT64));
static_assert(Same(Type::kFloat, CUDNN_TYPE_FLOAT));
static_assert(Same(Type::kPointer, CUDNN_TYPE_VOID_PTR));
static_assert(Same(Type::kConvolutionMode, CUDNN_TYPE_CONVOLUTION_MODE));
static_assert(Same(Type::kHeuristicsMode, CUDNN_TYPE_HEUR_MODE));
static_assert(Same(Type::kKnobType, CUDNN_TYPE_KNOB_TYPE));
static_assert(Same(Type::kNumericalNote, CUDNN_TYPE_NUMERICAL_NOTE));
static_assert(Same(Type::kPointwiseMode, CUDNN_TYPE_POINTWISE_MODE));
static_assert(Same(Type::kDescriptor, CUDNN_TYPE_BACKEND_DESCRIPTOR));
static_assert(Same(Type::kBehaviorNote, CUDNN_TYPE_BEHAVIOR_NOTE));

static_assert(Same(ElementType::kFloat, CUDNN_DATA_FLOAT));
static_assert(Same(ElementType::kHalf, CUDNN_DATA_HALF));
static_assert(Same(ElementType::kBFloat16, CUDNN_DATA_BFLOAT16));

static_assert(Same(ConvolutionMode::kCrossCorrelation,
                   CUDNN_CROSS_CORRELATION));

static_assert(Same(PointwiseMode::kAdd, CUDNN_POINTWISE_ADD));
static_assert(Same(PointwiseMode::kRelu, CUDNN_POINTWISE_RELU_FWD));

static_assert(Same(HeuristicsMode::kFallback, CUDNN_HEUR_MODE_FALLBACK));
static_assert(Same(HeuristicsMode::kQuick, CUDNN_HEUR_MODE_A));

static_assert(Same(BehaviorNote::kRuntimeCompilation,
                   CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));

static_assert(Same(NumericalNote::kTensorCore,
                   CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
static_assert(Same(NumericalNote::kDownConvertInputs,
                   CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS));
static_assert(Same(NumericalNote::kReducedPrecisionReduction,
                   CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION));
static_assert(Same(NumericalNote::kFft, CUDNN_NUMERICAL_NOTE_FFT));
static_assert(Same(NumericalNote::kNondeterministic,
                   CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
static_assert(Same(NumericalNote::kWinograd, CUDNN_NUMERICAL_NOTE_WINOGRAD));

}  // namespace
}  // namespace graphlease::kernels::cudnn
