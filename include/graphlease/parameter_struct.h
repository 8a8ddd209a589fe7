#ifndef GRAPHLEASE_PARAMETER_STRUCT_H_
#define GRAPHLEASE_PARAMETER_STRUCT_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "graphlease/internal/binding.h"

namespace graphlease {

// A kernel's parameter struct, some of whose fields follow bindings. Pass it to
// Recorder::Launch() in the struct's place.
//
//   ParameterStruct params(GemmParams{.rows = rows});
//   params.Bind(params->a, x).Bind(params->epilogue.alpha, alpha);
template <typename T>
class ParameterStruct {
 public:
  explicit ParameterStruct(const T& value) : value_(value) {}

  T& operator*() { return value_; }
  const T& operator*() const { return value_; }
  T* operator->() { return &value_; }
  const T* operator->() const { return &value_; }

  // `field` lies in this object's copy of the struct, or the launch fails.
  template <typename Field, internal::IsBinding Handle>
  ParameterStruct& Bind(const Field& field, const Handle& handle) {
    internal::CheckReceives<Field, Handle>();
    fields_.push_back({reinterpret_cast<uintptr_t>(&field) -
                           reinterpret_cast<uintptr_t>(&value_),
                       sizeof(Field), internal::BindingAccess::Of(handle)});
    return *this;
  }

  std::span<const internal::BoundField> fields() const { return fields_; }

 private:
  T value_;
  std::vector<internal::BoundField> fields_;
};

}  // namespace graphlease

#endif  // GRAPHLEASE_PARAMETER_STRUCT_H_
