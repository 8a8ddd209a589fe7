#include "src/kernels/launch/cards.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"
#include "src/kernels/launch/cluster_probe.h"
#include "src/kernels/launch/tensor_maps.h"

namespace graphlease::kernels {
namespace {

struct NamedCard {
  const char* name;
  Card card;
};

constexpr NamedCard kCards[] = {
    {"A100", {80, 108, 163 << 10}},
    {"A10", {86, 72, 99 << 10}},
    {"A10G", {86, 80, 99 << 10}},
    {"RTX 3090", {86, 82, 99 << 10}},
    {"L4", {89, 58, 99 << 10}},
    {"L40S", {89, 142, 99 << 10}},
    {"RTX 4090", {89, 128, 99 << 10}},
    {"H100", kH100},
    {"H200", kH100},
    {"B200", {100, 148, 227 << 10, kPortableClusterBlocks}},
    {"RTX 5090", {120, 170, 99 << 10, kPortableClusterBlocks}},
};

std::string Bare(std::string_view name) {
  return absl::StrReplaceAll(
      absl::AsciiStrToLower(std::string(name)),
      {{"nvidia", ""}, {"geforce", ""}, {" ", ""}, {"-", ""}, {"_", ""}});
}

}  // namespace

absl::StatusOr<Card> CardOf(const internal::DeviceTraits& device) {
  Card card = {device.architecture, device.multiprocessors,
               device.max_shared_bytes_per_block};
  if (device.architecture < 90) return card;
  // Blocks that each need a whole multiprocessor, as the largest tiles do.
  const cudaLaunchConfig_t config = {
      .gridDim = dim3(kPortableClusterBlocks),
      .blockDim = dim3(1),
      .dynamicSmemBytes = device.max_shared_bytes_per_block};
  GL_RETURN_IF_ERROR(GL_CUDA(cudaFuncSetAttribute, ClusterProbe(),
                             cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(config.dynamicSmemBytes)));
  int blocks = 0;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaOccupancyMaxPotentialClusterSize, &blocks,
                             ClusterProbe(), &config));
  card.max_cluster_blocks = std::clamp(blocks, 1, kPortableClusterBlocks);
  return card;
}

absl::StatusOr<Card> CardNamed(std::string_view name) {
  std::string known;
  for (const NamedCard& entry : kCards) {
    if (Bare(entry.name) == Bare(name)) return entry.card;
    absl::StrAppend(&known, known.empty() ? "one of " : ", ", entry.name);
  }
  return absl::InvalidArgumentError(known);
}

bool CanImitate(const Card& present, const Card& other) {
  return (HasWarpgroups(present) || !HasWarpgroups(other)) &&
         present.max_shared_bytes_per_block >=
             other.max_shared_bytes_per_block &&
         present.max_cluster_blocks >= other.max_cluster_blocks;
}

}  // namespace graphlease::kernels
