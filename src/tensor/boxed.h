// An optional value that takes the room of a pointer.

#ifndef GRAPHLEASE_SRC_TENSOR_BOXED_H_
#define GRAPHLEASE_SRC_TENSOR_BOXED_H_

#include <memory>
#include <utility>

namespace graphlease {

// As std::optional, with the value on the heap. Copies are deep.
template <typename T>
class Boxed {
 public:
  Boxed() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  Boxed(T value) : value_(std::make_unique<T>(std::move(value))) {}
  Boxed(const Boxed& other)
      : value_(other ? std::make_unique<T>(*other) : nullptr) {}
  Boxed(Boxed&&) noexcept = default;
  Boxed& operator=(Boxed other) noexcept {
    value_.swap(other.value_);
    return *this;
  }

  bool has_value() const { return value_ != nullptr; }
  explicit operator bool() const { return has_value(); }

  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return value_.get(); }
  const T* operator->() const { return value_.get(); }

 private:
  std::unique_ptr<T> value_;
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_BOXED_H_
