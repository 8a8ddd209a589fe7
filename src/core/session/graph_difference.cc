#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "src/core/cuda/pointers.h"
#include "src/core/session/graph_snapshot.h"

namespace graphlease::internal {
namespace {

using Bytes = std::vector<std::byte>;

uint64_t WordAt(const Bytes& bytes, size_t at, size_t size) {
  uint64_t word = 0;
  std::memcpy(&word, &bytes[at], std::min(size, bytes.size() - at));
  return word;
}

// cuBLAS gives kernels the addresses of scalars on the stack, which they never
// follow. The stack that `held` pointed into may be gone.
bool AreHostAddresses(uint64_t held, uint64_t fresh) {
  // CUDA reserves ranges below this, which two small ints would point into.
  constexpr uint64_t kLowest = uint64_t{1} << 40;
  const auto page_bytes = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  unsigned char resident = 0;
  return held >= kLowest && fresh >= kLowest &&
         cuda::AllocationAt(held).id == 0 &&
         cuda::AllocationAt(fresh).id == 0 &&
         mincore(reinterpret_cast<void*>(fresh - fresh % page_bytes), 1,
                 &resident) == 0;
}

// Where a parameter first differs in more than padding, in words.
std::optional<std::string> ChangeOf(const Bytes& held, const Bytes& fresh,
                                    const Bytes* again, bool is_kernel) {
  constexpr size_t kAddress = 8;
  // Leftovers are mostly addresses, which vary in few of their bytes.
  constexpr size_t kWord = 4;
  if (held.size() != fresh.size()) return "its size";
  const bool may_be_padded = again != nullptr && held.size() > kAddress &&
                             held.size() == again->size();
  for (size_t at = 0; at < held.size(); at += kWord) {
    const uint64_t before = WordAt(held, at, kWord);
    const uint64_t now = WordAt(fresh, at, kWord);
    if (before == now) continue;
    if (may_be_padded && now != WordAt(*again, at, kWord)) continue;
    const size_t start = at - at % kAddress;
    const uint64_t old_address = WordAt(held, start, kAddress);
    const uint64_t new_address = WordAt(fresh, start, kAddress);
    if (is_kernel && AreHostAddresses(old_address, new_address)) continue;
    return absl::StrCat("0x", absl::Hex(new_address), " for 0x",
                        absl::Hex(old_address), " at byte ", start);
  }
  return std::nullopt;
}

const Bytes* ParameterOf(const GraphSnapshot* snapshot, size_t node,
                         size_t index) {
  if (snapshot == nullptr || node >= snapshot->nodes.size()) return nullptr;
  const std::vector<Bytes>& parameters = snapshot->nodes[node].parameters;
  return index < parameters.size() ? &parameters[index] : nullptr;
}

}  // namespace

std::optional<std::string> GraphSnapshot::Difference(
    const GraphSnapshot& fresh, const GraphSnapshot* again) const {
  for (size_t i = 0; i < std::min(nodes.size(), fresh.nodes.size()); ++i) {
    const Node& held = nodes[i];
    const Node& now = fresh.nodes[i];
    if (held.name != now.name ||
        held.parameters.size() != now.parameters.size()) {
      return absl::StrCat(now.name.ToString(), " where the graph has ",
                          held.name.ToString());
    }
    if (held.launch_shape != now.launch_shape) {
      return absl::StrCat("another launch shape for ", held.name.ToString());
    }
    if (held.is_opaque) continue;
    if (held.step != nullptr && !held.step->Equals(*now.step))
      return "another function or argument for an Eager() step";
    for (size_t p = 0; p < held.parameters.size(); ++p) {
      const std::optional<std::string> change =
          ChangeOf(held.parameters[p], now.parameters[p],
                   ParameterOf(again, i, p), held.name.kernel != nullptr);
      if (!change.has_value()) continue;
      return absl::StrCat("another value for parameter ", p, " of ",
                          held.name.ToString(), " (", *change, ")");
    }
  }
  if (nodes.size() == fresh.nodes.size()) {
    if (edges == fresh.edges) return std::nullopt;
    return "other dependencies between its nodes";
  }
  return absl::StrCat(fresh.nodes.size(), " nodes where the graph has ",
                      nodes.size());
}

}  // namespace graphlease::internal
