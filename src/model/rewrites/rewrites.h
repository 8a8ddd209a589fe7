// The passes over a draft. Each takes time linear in the number of steps, and
// is correct whichever of the others have run.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_REWRITES_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_REWRITES_H_

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"

namespace graphlease::model {

// Drops steps that no output depends on.
void RemoveDeadSteps(Draft& draft, const PlannerOptions& options);

// Turns the group or instance norm of an image, with the scales and shifts
// after it, into statistics and an elementwise step, which take any layout.
void SplitGroupNorms(Draft& draft, const PlannerOptions& options);

// Has the elementwise steps between convolutions, pools and resizes keep the
// channels last in memory, as those do.
void KeepChannelsLast(Draft& draft, const PlannerOptions& options);

// Turns a convolution whose windows do not overlap, such as a pointwise one or
// a patch embedding, into a product.
void MakePatchProducts(Draft& draft, const PlannerOptions& options);

// Finds GELU, exact or by tanh, in its written-out forms.
void FuseGelu(Draft& draft, const PlannerOptions& options);

// Finds layer and RMS normalization in their written-out forms.
void FuseNorms(Draft& draft, const PlannerOptions& options);

// Joins two products and the scaling, masking and softmax between them.
void FuseAttention(Draft& draft, const PlannerOptions& options);

// Has attention read key and value heads from before they were repeated.
void ShareGroupedHeads(Draft& draft, const PlannerOptions& options);

// Pads with zeros the heads of a large attention that are too narrow for tensor
// cores, or no multiple of their chunks.
void PadHeads(Draft& draft, const PlannerOptions& options);

// Turns a product whose sums have one term, such as that of a rotary
// embedding's positions and frequencies, into an elementwise step.
void MultiplyOuterProducts(Draft& draft, const PlannerOptions& options);

// Turns a gather whose indices are known and evenly spaced into a slice. This
// is how exporters read a padding mask.
void SliceRegularGathers(Draft& draft, const PlannerOptions& options);

// Turns a concatenation of two like slices, either maybe negated, into one
// elementwise step. This is how a rotary embedding swaps its halves.
void JoinHalves(Draft& draft, const PlannerOptions& options);

// Computes once what is computed repeatedly, such as each layer's mask.
void ShareCommonSteps(Draft& draft, const PlannerOptions& options);

// Gives a Fourier bin that is exactly zero a phase of zero. Exporters write a
// phase as atan(imaginary / real), and rely on rounding errors to avoid 0 / 0.
void DefinePhases(Draft& draft, const PlannerOptions& options);

// Moves the scales, bias and activation after an integer product into it.
void FuseRescaling(Draft& draft, const PlannerOptions& options);

// Rounds in floating point what is quantized only to be dequantized, and drops
// a second such pair that changes nothing.
void FuseQuantizePairs(Draft& draft, const PlannerOptions& options);

// Moves the scale, shift and casts after a norm into it.
void FuseNormAffine(Draft& draft, const PlannerOptions& options);

// Moves the residual, bias and embedding look-ups before a norm into it.
void FuseNormSums(Draft& draft, const PlannerOptions& options);

// Carries out PlannerOptions::precision.
void ApplyPrecision(Draft& draft, const PlannerOptions& options);

// Moves the scale, bias, residual and activation after a product into it.
void FuseEpilogues(Draft& draft, const PlannerOptions& options);

// Carries out PlannerOptions::approximate_gelu.
void AllowApproximateGelu(Draft& draft, const PlannerOptions& options);

// Turns products of one input with several weights, such as a layer's query,
// key and value, into one.
void MergeProducts(Draft& draft, const PlannerOptions& options);

// Moves the bias, residual and ReLU after a convolution into it.
void FuseConvolutionEpilogues(Draft& draft, const PlannerOptions& options);

// Lays out each convolution's input and filter as its kernel needs them.
void LegalizeConvolutions(Draft& draft, const PlannerOptions& options);

// Moves an elementwise step into the only elementwise step that reads it.
void FuseElementwiseChains(Draft& draft, const PlannerOptions& options);

// Keeps in float32 what an elementwise step gives to a 16-bit reduction or
// scan, and the result of that, as a square and its mean may not fit 16 bits.
void WidenReductions(Draft& draft, const PlannerOptions& options);

// Has a step write where its result would be copied: into an output, a part of
// a concatenation or another layout.
void WriteDirectly(Draft& draft, const PlannerOptions& options);

// Keeps a tensor that is both output and read again, such as a decoder's cache,
// in the output alone.
void KeepResultsInOutputs(Draft& draft, const PlannerOptions& options);

// Stores a product's large weight column by column, as a GEMV reads it best.
void TransposeLargeWeights(Draft& draft, const PlannerOptions& options);

// Turns a product of a few rows with a weight into a RowProduct.
void MakeRowProducts(Draft& draft, const PlannerOptions& options);

// Moves the residual and bias that a norm adds to a RowProduct into the latter.
void FuseRowSums(Draft& draft, const PlannerOptions& options);

// Moves the norm before a RowProduct into it.
void FuseRowNorms(Draft& draft, const PlannerOptions& options);

// Moves SiLU, or a gated activation of merged columns, into a RowProduct.
void FuseRowGates(Draft& draft, const PlannerOptions& options);

// Joins the rotary embedding of several tokens' queries and keys with the writes
// of their keys and values to fixed caches.
void FusePromptRotations(Draft& draft, const PlannerOptions& options);

// Moves a gate, a scale for each column or a residual into a MatMul, from the
// elementwise step after it.
void FuseProductEndings(Draft& draft, const PlannerOptions& options);

// Moves the residual and bias that a norm adds to a large MatMul into the
// latter.
void FuseProductSums(Draft& draft, const PlannerOptions& options);

// Joins the attention of one token with the updates of its two caches, fixed or
// growing.
void FuseCacheUpdates(Draft& draft, const PlannerOptions& options);

// Moves the rotary embedding of a query and a key into their CachedAttention.
void FuseRotations(Draft& draft, const PlannerOptions& options);

// Moves the RMS norms of a query's and a key's heads into their
// CachedAttention.
void FuseHeadNorms(Draft& draft, const PlannerOptions& options);

// Moves SiLU, HardSwish, ReLU6 or GELU into the convolution or product before
// it.
void FuseActivations(Draft& draft, const PlannerOptions& options);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_REWRITES_H_
