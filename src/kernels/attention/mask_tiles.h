// Prepares a mask for pipelined attention.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_MASK_TILES_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_MASK_TILES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "src/kernels/attention/attention_kernel.h"
#include "src/kernels/attention/mask_tiles_kernel.h"
#include "src/kernels/launch/frame.h"
#include "src/tensor/steps/attention.h"

namespace graphlease::kernels {

// The step's mask, which is fp32 or of the queries' type, in tiles of `keys`.
// Steps of one frame that share a mask share its tiles.
absl::StatusOr<MaskTiles> TilesOfMask(Frame& frame, const Attention& attention,
                                      const AttentionParams& params, int keys);

// Queues FindUnusualTiles, and gives the scratch that it fills.
absl::StatusOr<const uint8_t*> FindUnusualTiles(Frame& frame,
                                                const Attention& attention,
                                                const AttentionParams& params,
                                                const MaskTiles& tiles);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_MASK_TILES_H_
