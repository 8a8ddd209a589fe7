#include "src/core/session/footprint.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/core/cuda/pointers.h"
#include "src/core/runtime/guarded_call.h"

namespace graphlease::internal {
namespace {

// How much is taken to be read behind a pointer whose extent is unknown.
constexpr size_t kBytesBehindAPointer = 256;

}  // namespace

Footprint::Footprint(const GraphSnapshot& snapshot, const Call& call,
                     const DeviceTraits& device)
    : buffers_epoch_(MemoryEpoch()), managed_epoch_(buffers_epoch_) {
  const bool reads_managed = device.shares_managed_memory;
  std::vector<PointerArgument> pointers;
  call.CollectPointers(pointers);
  std::unordered_set<uint64_t> argument_ids;
  for (const PointerArgument& pointer : pointers) {
    const auto address = reinterpret_cast<uint64_t>(pointer.address);
    argument_ids.insert(cuda::AllocationAt(address).id);
    WatchHostMemory(address, std::nullopt, reads_managed);
  }

  std::unordered_set<uint64_t> seen_words;
  std::unordered_set<uint64_t> seen_ids = {0};
  for (const GraphSnapshot::Node& node : snapshot.nodes) {
    if (node.source_bytes > 0)
      WatchHostMemory(node.source, node.source_bytes, reads_managed);
    if (node.is_opaque) continue;
    // Any aligned word of a parameter may be an address.
    for (const auto& parameter : node.parameters) {
      uint64_t word = 0;
      for (size_t at = 0; at + sizeof(word) <= parameter.size();
           at += sizeof(word)) {
        std::memcpy(&word, &parameter[at], sizeof(word));
        if (!cuda::MayBeAnAddress(word) || !seen_words.insert(word).second)
          continue;
        const cuda::Allocation allocation = cuda::AllocationAt(word);
        if (allocation.on_host != nullptr && node.name.kernel != nullptr)
          WatchHostMemory(word, std::nullopt, reads_managed);
        if (seen_ids.insert(allocation.id).second) {
          buffers_.push_back({word, allocation.id,
                              argument_ids.contains(allocation.id), node.name});
        }
      }
    }
  }
  // An opaque node may use any of them.
  if (std::ranges::any_of(snapshot.nodes, &GraphSnapshot::Node::is_opaque))
    return;
  for (HostRange& range : host_ranges_) {
    if (!seen_ids.contains(cuda::AllocationAt(range.address()).id))
      range.AlwaysWatch();
  }
}

void Footprint::WatchHostMemory(uint64_t address, std::optional<size_t> extent,
                                bool reads_managed) {
  const cuda::Allocation allocation = cuda::AllocationAt(address);
  if (allocation.on_host == nullptr ||
      (allocation.is_managed && !reads_managed)) {
    return;
  }
  const size_t bytes = extent.value_or(kBytesBehindAPointer);
  const size_t used_bytes = extent.value_or(1);
  const auto same =
      std::ranges::find(host_ranges_, address, &HostRange::address);
  if (same == host_ranges_.end()) {
    host_ranges_.emplace_back(address, allocation, bytes, used_bytes);
  } else {
    *same = HostRange(address, allocation, std::max(bytes, same->bytes()),
                      std::max(used_bytes, same->used_bytes()));
  }
}

bool Footprint::HasMovedOn() {
  const uint64_t epoch = MemoryEpoch();
  if (epoch == buffers_epoch_) return false;
  for (const Buffer& buffer : buffers_) {
    if (!buffer.is_argument &&
        cuda::AllocationAt(buffer.address).id != buffer.id) {
      return true;
    }
  }
  buffers_epoch_ = epoch;
  return false;
}

absl::Status Footprint::CheckBuffers(bool is_passed_anew) const {
  for (const Buffer& buffer : buffers_) {
    const uint64_t id = cuda::AllocationAt(buffer.address).id;
    if (id == buffer.id || (id != 0 && buffer.is_argument && is_passed_anew))
      continue;
    return absl::FailedPreconditionError(absl::StrCat(
        "validation: the buffer at 0x", absl::Hex(buffer.address), ", which ",
        buffer.user.ToString(), " uses, was ",
        id != 0 ? "freed and reallocated" : "freed",
        " after the graph was recorded. Evict() the key before freeing it, or "
        "pass it as a binding"));
  }
  return absl::OkStatus();
}

bool Footprint::HostMemoryChanged() {
  if (host_ranges_.empty()) return false;
  // Reading managed memory moves it, so that waits until some body has run.
  const bool with_managed =
      std::exchange(managed_epoch_, buffers_epoch_) != buffers_epoch_;
  return std::ranges::any_of(host_ranges_, [&](const HostRange& range) {
    return (with_managed || !range.is_managed()) && range.HasChanged();
  });
}

void Footprint::BeforeRecording() {
  for (HostRange& range : host_ranges_) range.BeforeBody();
}

bool Footprint::SettleAfterRecording() {
  bool settled = true;
  for (HostRange& range : host_ranges_) settled &= range.AfterBody();
  managed_epoch_ = MemoryEpoch();
  return settled;
}

HostRange::Digest Footprint::HostDigest() const {
  HostRange::Digest digest;
  for (const HostRange& range : host_ranges_) range.AddTo(digest);
  return digest;
}

}  // namespace graphlease::internal
