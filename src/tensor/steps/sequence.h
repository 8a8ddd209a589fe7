// The steps that work along time: recurrent layers and the Fourier transform.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_SEQUENCE_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_SEQUENCE_H_

#include <cstdint>
#include <tuple>

#include "src/tensor/boxed.h"
#include "src/tensor/view.h"

namespace graphlease {

// With ONNX's order of gates.
enum class Cell : uint8_t { kTanh, kRelu, kGru, kGruLinearBeforeReset, kLstm };

constexpr int GateCount(Cell cell) {
  if (cell == Cell::kLstm) return 4;
  return cell >= Cell::kGru ? 3 : 1;
}

// A recurrent layer after the product with its inputs. All views are dense, and
// float32 unless they say otherwise.
struct Recurrence {
  static constexpr const char* kName = "Recurrence";

  Cell cell = Cell::kLstm;
  bool reversed = false;  // Of a single direction. A second one always is.
  // An LSTM that rounds each row's hidden state as DynamicQuantize
  // would, before it multiplies them.
  bool quantizes = false;
  View in;       // [steps, batch, directions, gates * hidden]
  View weights;  // [directions, gates * hidden, hidden], of any floating type.
  // [directions, 3 * hidden]: an LSTM's peepholes, or the bias that a GRU adds
  // to its recurrent product.
  Boxed<View> extra;
  // Int32 [batch]. One that is negative or beyond `steps` must fail the run.
  Boxed<View> lengths;
  View initial;  // [2, directions, batch, hidden]: the hidden and cell states.
  // [steps + 2, directions, batch, hidden]: each step's hidden state, with
  // zeros after a row's length, and then the last hidden and cell states.
  View out;

  static auto Reads(auto& s) {
    return std::tie(s.in, s.weights, s.extra, s.lengths, s.initial);
  }
};

// The discrete Fourier transform of each row, or its inverse. Both views are
// dense float32 [rows, length, 2].
struct Fourier {
  static constexpr const char* kName = "Fourier";

  View in;
  bool inverse = false;
  View out;

  static auto Reads(auto& s) { return std::tie(s.in); }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_SEQUENCE_H_
