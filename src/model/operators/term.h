// Arithmetic on views, written with C++ operators. Each operator emits one
// elementwise step, which the rewrites later fuse.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_TERM_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_TERM_H_

#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "src/model/host/emitter.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {

// A view, a plain number, or the first error on the way to it. Operands
// broadcast, and take the type of the first that is a view.
class Term {
 public:
  Term(Emitter& emitter, absl::StatusOr<View> view)
      : emitter_(&emitter), view_(std::move(view)) {}
  // NOLINTNEXTLINE(google-explicit-constructor): formulas read as written.
  Term(double number) : number_(number) {}

  // These four are not for plain numbers.
  Emitter& emitter() const { return *emitter_; }
  const absl::StatusOr<View>& view() const { return view_; }
  Term As(DataType type) const;
  // A 16-bit float as float32, so that a formula rounds only once.
  Term Widened() const;

  friend Term Map(Opcode opcode, const Term& a);
  friend Term Map(Opcode opcode, const Term& a, const Term& b);
  friend Term Where(const Term& condition, const Term& a, const Term& b);

 private:
  absl::StatusOr<View> ViewBeside(const Term& other) const;

  Emitter* emitter_ = nullptr;
  absl::StatusOr<View> view_;
  double number_ = 0;
};

Term Map(Opcode opcode, const Term& a);
Term Map(Opcode opcode, const Term& a, const Term& b);
Term Where(const Term& condition, const Term& a, const Term& b);

inline Term operator-(const Term& a) { return Map(Opcode::kNeg, a); }
inline Term operator+(const Term& a, const Term& b) {
  return Map(Opcode::kAdd, a, b);
}
inline Term operator-(const Term& a, const Term& b) {
  return Map(Opcode::kSub, a, b);
}
inline Term operator*(const Term& a, const Term& b) {
  return Map(Opcode::kMul, a, b);
}
inline Term operator/(const Term& a, const Term& b) {
  return Map(Opcode::kDiv, a, b);
}
inline Term operator<(const Term& a, const Term& b) {
  return Map(Opcode::kLess, a, b);
}
inline Term operator>(const Term& a, const Term& b) {
  return Map(Opcode::kLess, b, a);
}
inline Term operator<=(const Term& a, const Term& b) {
  return Map(Opcode::kLessOrEqual, a, b);
}
inline Term operator>=(const Term& a, const Term& b) {
  return Map(Opcode::kLessOrEqual, b, a);
}
inline Term operator&(const Term& a, const Term& b) {
  return Map(Opcode::kAnd, a, b);
}
inline Term Equal(const Term& a, const Term& b) {
  return Map(Opcode::kEqual, a, b);
}
inline Term Min(const Term& a, const Term& b) {
  return Map(Opcode::kMin, a, b);
}
inline Term Max(const Term& a, const Term& b) {
  return Map(Opcode::kMax, a, b);
}

// Each element's int64 position along `axis` of a tensor of `dims`. Every other
// extent is one.
Term Positions(Emitter& emitter, const Dims& dims, int axis);

// A list of int64.
Term IntegerList(Emitter& emitter, const Dims& values);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_TERM_H_
