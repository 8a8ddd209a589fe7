#include "src/model/split/cache_lengths.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "src/model/ir/graph.h"
#include "src/model/ir/number.h"
#include "src/model/operators/group_query_attention.h"
#include "src/model/operators/table.h"

namespace graphlease::model {

CacheLengths::CacheLengths(const Graph& graph) {
  using Gqa = GroupQueryAttention;
  std::vector<int> positions(graph.values.size(), -1);
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    positions[graph.inputs[i]] = i;
    totals_.push_back({i});
  }
  // By input: something needs its very value.
  std::vector<bool> is_exact(graph.inputs.size());
  for (const Node& node : graph.nodes) {
    // With positions, the total also tells a first prompt.
    const int cache = node.op_type == Gqa::kName &&
                              HasInput(node, Gqa::kPastKey) &&
                              !HasInput(node, Gqa::kPositions)
                          ? positions[node.inputs[Gqa::kPastKey]]
                          : -1;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const int input = HasInput(node, i) ? positions[node.inputs[i]] : -1;
      if (input < 0) continue;
      if (cache >= 0 && i == Gqa::kTotalLength) {
        totals_[input].caches.push_back(cache);
      } else {
        is_exact[input] = true;
      }
    }
  }
  for (const ValueId id : graph.outputs) {
    if (positions[id] >= 0) is_exact[positions[id]] = true;
  }
  std::erase_if(totals_, [&](const Total& total) {
    return total.caches.empty() || is_exact[total.input] ||
           graph.values[graph.inputs[total.input]].type != DataType::kInt32;
  });
}

void CacheLengths::Settle(DerivedInputs& derived) const {
  for (const Total& total : totals_) {
    int64_t capacity = std::numeric_limits<int32_t>::max();
    for (const int cache : total.caches) {
      const Dims& dims = derived.inputs[cache].dims;
      capacity = std::min(capacity, dims.size() == 4 ? dims[2] : 0);
    }
    std::span<const std::byte>& value = derived.inputs[total.input].value;
    if (value.size() != sizeof(int32_t)) continue;
    const int64_t length = Load(DataType::kInt32, value.data(), 0).integer;
    if (length < 1 || length > capacity) continue;
    std::vector<std::byte>& bytes = derived.bytes.emplace_back(value.size());
    Store(DataType::kInt32, {.integer = capacity}, bytes.data(), 0);
    value = bytes;
  }
}

}  // namespace graphlease::model
