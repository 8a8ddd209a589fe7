#ifndef GRAPHLEASE_GRAPH_KEY_H_
#define GRAPHLEASE_GRAPH_KEY_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

namespace graphlease {

// Names a graph in a session: an id and, optionally, extents such as a batch
// size. A plain value, which threads may share while none assigns to it. It
// owns a copy of its extents; up to eight need no allocation.
//
//   session.Run(3, ...);
//   session.Run({kEncoder, {batch, length}}, ...);
class GraphKey {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): an id is a key.
  GraphKey(int64_t id = 0) : id_(id) {}
  GraphKey(int64_t id, std::initializer_list<int64_t> extents)
      : GraphKey(id, std::span(extents.begin(), extents.size())) {}
  GraphKey(int64_t id, std::span<const int64_t> extents) : id_(id) {
    if (extents.size() > few_.size()) {
      many_.assign(extents.begin(), extents.end());
    } else {
      few_count_ = extents.size();
      std::copy(extents.begin(), extents.end(), few_.begin());
    }
  }

  int64_t id() const { return id_; }
  std::span<const int64_t> extents() const {
    if (!many_.empty()) return many_;
    return {few_.data(), few_count_};
  }

  friend bool operator==(const GraphKey&, const GraphKey&) = default;

 private:
  int64_t id_;
  size_t few_count_ = 0;
  std::array<int64_t, 8> few_ = {};
  std::vector<int64_t> many_;
};

}  // namespace graphlease

#endif  // GRAPHLEASE_GRAPH_KEY_H_
