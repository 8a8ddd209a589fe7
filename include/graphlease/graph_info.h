#ifndef GRAPHLEASE_GRAPH_INFO_H_
#define GRAPHLEASE_GRAPH_INFO_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include <cstddef>

namespace graphlease {

// What one replay consists of.
struct GraphInfo {
  size_t graph_launches = 0;
  size_t nodes = 0;
  size_t kernel_nodes = 0;
  // Nodes that copy or fill memory.
  size_t copy_nodes = 0;
  size_t allocation_nodes = 0;
  size_t scratch_bytes = 0;
};

}  // namespace graphlease

#endif  // GRAPHLEASE_GRAPH_INFO_H_
