// What cuDNN's heuristics choose for a problem.

#ifndef GRAPHLEASE_SRC_KERNELS_CUDNN_ENGINE_H_
#define GRAPHLEASE_SRC_KERNELS_CUDNN_ENGINE_H_

#include <cstdint>
#include <vector>

namespace graphlease::kernels::cudnn {

// Plain numbers, which hold for the same operations at other sizes.
struct Engine {
  struct Knob {
    int type = 0;
    int64_t value = 0;
  };

  int64_t index = 0;
  std::vector<Knob> knobs;
};

}  // namespace graphlease::kernels::cudnn

#endif  // GRAPHLEASE_SRC_KERNELS_CUDNN_ENGINE_H_
