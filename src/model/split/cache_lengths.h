// Keeps a cache's total length out of a plan's key while the cache has room.
//
// GroupQueryAttention needs it on the host only to grow its cache. It takes the
// keys that are present from the device, so one plan serves every token.

#ifndef GRAPHLEASE_SRC_MODEL_SPLIT_CACHE_LENGTHS_H_
#define GRAPHLEASE_SRC_MODEL_SPLIT_CACHE_LENGTHS_H_

#include <vector>

#include "src/model/ir/graph.h"
#include "src/model/split/derivation.h"

namespace graphlease::model {

// Immutable.
class CacheLengths {
 public:
  explicit CacheLengths(const Graph& graph);

  bool empty() const { return totals_.empty(); }

  // Replaces each total that fits all of its caches with the smallest one's
  // capacity.
  void Settle(DerivedInputs& derived) const;

 private:
  // Positions among the graph's inputs.
  struct Total {
    int input = 0;
    std::vector<int> caches;
  };

  std::vector<Total> totals_;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_SPLIT_CACHE_LENGTHS_H_
