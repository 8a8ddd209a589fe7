// Attention of one token over a cache. A cluster takes one key/value head with
// the query heads that share it, and its blocks and warps share out the keys.
// Where that leaves the card idle, more blocks split the keys with no cluster,
// and a second kernel joins their partial results.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/attention/extras_params.h"
#include "src/kernels/attention/softmax_rules.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

struct CachedAttentionParams {
  static constexpr int kWarps = 8;
  static constexpr int kMaxBlockHeads = 8;
  static constexpr int kMaxClusterBlocks = kWarps;
  // Each warp's, each block's, and one that spreads the heads over the banks.
  static constexpr int kPartials = kWarps + kMaxClusterBlocks + 1;
  // A head is held as one, two or four lines.
  static constexpr int kLineBytes = 128;

  // What a warp of a pipelined kernel holds of the two caches.
  static constexpr int kWarpStageBytes = 2 * 32 * kLineBytes;

  static constexpr int KeysPerWarp(int lines) { return lines == 1 ? 32 : 16; }

  // In bytes. Only caches and the mask have keys. In the sines and cosines,
  // `head` leads to a pair's second member and `key` to the next pair.
  struct Tensor {
    int64_t start;
    int64_t batch;
    int64_t head;
    int64_t key;
  };

  struct Cache {
    Tensor entry;
    Tensor past;
    Tensor present;
    // Otherwise `past` is `present` itself.
    bool copies;
  };

  struct Norms {
    bool present;
    DataType type;
    float epsilon;
    int64_t query_start;
    int64_t key_start;
  };

  Tensor query;
  Cache caches[2];  // Keys, values.
  Tensor cos;
  Tensor sin;
  Tensor position;
  Tensor mask;
  Tensor output;
  int32_t* index_error;
  int32_t* overflow;
  // Null unless the keys are split: [batch, heads, blocks] partials.
  std::byte* splits;
  int heads_per_kv_head;
  // How many clusters those are shared out to, and how many each gets.
  int clusters_per_kv_head;
  int block_heads;
  int head_size;
  int keys;
  int past_keys;
  // Rotated pair p is the elements p * pair_step and pair_distance after it.
  int pairs;
  int pair_step;
  int pair_distance;
  float scale;
  DataType cos_type;
  DataType sin_type;
  DataType position_type;
  DataType mask_type;
  DataType output_type;
  Norms norms;
  // Otherwise the caches are only read, and hold all keys already.
  bool has_entries;
  bool has_position;
  bool has_mask;
  SoftmaxRules rules;
  bool caches_are_idle;
  // Whether all keys and values of the caches start at multiples of 16 bytes.
  bool aligned;
  // With lengths or a window, neither cache `copies`.
  ExtrasParams extras;
  int ahead;
  int loop_ahead;
};

// What a warp or a block has found for one head: the weighted sums of the
// values, the largest score and the total weight, padded.
constexpr int PartialBytes(DataType type, int lines) {
  return (lines * CachedAttentionParams::kLineBytes / SizeOf(type) + 4) *
         static_cast<int>(sizeof(float));
}

// The grid is (a cluster, kv_heads * clusters_per_kv_head, batch). For each of
// a block's heads, its shared memory has kPartials, after the stages of a
// pipelined kernel.
using CachedAttentionKernel = void (*)(
    const std::byte* query, const std::byte* key, const std::byte* value,
    const std::byte* past_keys, const std::byte* past_values,
    const std::byte* cos, const std::byte* sin, const std::byte* position,
    const std::byte* mask, const std::byte* lengths, const std::byte* sinks,
    const std::byte* query_scale, const std::byte* key_scale,
    std::byte* present_keys, std::byte* present_values, std::byte* output,
    CachedAttentionParams params);

enum class DecodeMode : uint8_t {
  // Answers soonest. It needs aligned caches, a cluster whose warps hold all
  // keys, and neither extras nor norms.
  kOnePass,
  kLoops,
  // Loops, with the next keys on their way to shared memory meanwhile. It needs
  // aligned caches of 16 bits.
  kPipelined,
};
CachedAttentionKernel CachedAttentionKernelFor(DataType type, int lines,
                                               DecodeMode mode);

// The grid is (heads, batch), and a block (head_size, kJoinParts).
inline constexpr int kJoinParts = 8;
using JoinSplitsKernel = void (*)(std::byte* output,
                                  CachedAttentionParams params, int blocks,
                                  int partial_bytes);
JoinSplitsKernel GetJoinSplitsKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_KERNEL_H_
