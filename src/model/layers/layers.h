// A graph as a row of layers, some of which are alike.

#ifndef GRAPHLEASE_SRC_MODEL_LAYERS_LAYERS_H_
#define GRAPHLEASE_SRC_MODEL_LAYERS_LAYERS_H_

#include <vector>

#include "src/model/ir/graph.h"
#include "src/model/layers/cuts.h"
#include "src/model/lowerer.h"

namespace graphlease::model {

// A value that a layer reads and does not compute.
struct Import {
  ValueId value = kNoValue;
  // Whether another layer of the form has another value in its place.
  bool varies = false;
};

// A value of a layer's that is needed after it.
struct Export {
  static constexpr int kToLaterLayers = -1;
  static constexpr int kShapeToLaterLayers = -2;

  ValueId value = kNoValue;
  int to = kToLaterLayers;  // Or else an index into Graph::outputs.
};

struct Layer {
  NodeList nodes;
  std::vector<Import> imports;
  std::vector<Export> exports;
  // The index of the first layer of its form. Layers of one form have, place
  // for place, the same operators, attributes, types and connections, so they
  // compute the same function of their imports.
  int form = 0;
};

// Layers that read only from earlier ones, and between them export every
// output. Empty unless some that are alike each read a graph input of their
// own, as a decoder's read their caches.
std::vector<Layer> FindRepeatedLayers(const Lowerer& lowerer);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_LAYERS_LAYERS_H_
