// The untyped form of the bindings in graphlease/bindings.h.

#ifndef GRAPHLEASE_INTERNAL_BINDING_H_
#define GRAPHLEASE_INTERNAL_BINDING_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace graphlease::internal {

enum class BindingKind : uint8_t { kIn, kOut, kInOut, kScalar };

struct Binding {
  // The slot of a handle that was not an argument of the running body.
  static constexpr int kUnbound = -1;
  // The size of a handle whose count overflowed or whose slice was too long.
  static constexpr size_t kInvalidSize = std::numeric_limits<size_t>::max();
  using Value = std::array<std::byte, 16>;

  std::byte* address() const {
    std::byte* result = nullptr;
    std::memcpy(static_cast<void*>(&result), value.data(), sizeof(result));
    return result;
  }
  void set_address(const void* new_address) {
    std::memcpy(value.data(), static_cast<const void*>(&new_address),
                sizeof(new_address));
  }

  // The buffer's address, or the scalar's bytes.
  alignas(16) Value value = {};
  size_t bytes = 0;
  // Where a slice starts in the buffer.
  size_t offset = 0;
  int slot = kUnbound;
  BindingKind kind = BindingKind::kIn;
};

template <typename T>
T Unpack(const Binding::Value& value) {
  std::array<std::byte, sizeof(T)> bytes;
  std::memcpy(bytes.data(), value.data(), sizeof(T));
  return std::bit_cast<T>(bytes);
}

// Base of every typed handle.
class BindingHandle {
 protected:
  Binding binding_;

 private:
  friend struct BindingAccess;
};

struct BindingAccess {
  static Binding& Of(BindingHandle& handle) { return handle.binding_; }
  static const Binding& Of(const BindingHandle& handle) {
    return handle.binding_;
  }
};

template <typename T>
concept IsBinding = std::is_base_of_v<BindingHandle, T>;

template <typename Parameter, IsBinding Handle>
constexpr void CheckReceives() {
  if constexpr (requires { typename Handle::Pointer; }) {
    static_assert(
        std::is_pointer_v<Parameter> &&
            std::is_convertible_v<typename Handle::Pointer, Parameter>,
        "the kernel's parameter must be a pointer to the binding's element "
        "type, and to const for an In");
  } else {
    static_assert(std::is_same_v<typename Handle::Value, Parameter>,
                  "the kernel's parameter must have the Scalar's type");
  }
}

// `size` bytes of a parameter struct, from `at` on, that follow a binding.
struct BoundField {
  size_t at;
  size_t size;
  Binding binding;
};

// What In, Out and InOut share. `Element` is const for In.
template <template <typename> class Handle, typename Element>
class BufferHandle : public BindingHandle {
 public:
  using Pointer = Element*;

  // The number of elements.
  size_t size() const { return binding_.bytes / sizeof(Element); }

  // `count` elements from `first` on. A slice that is out of range fails where
  // it is used.
  Handle<std::remove_const_t<Element>> Slice(size_t first, size_t count) const {
    auto slice = As<std::remove_const_t<Element>>();
    Binding& binding = BindingAccess::Of(slice);
    const bool fits = binding.bytes != Binding::kInvalidSize &&
                      first <= size() && count <= size() - first;
    binding.offset += fits ? first * sizeof(Element) : 0;
    binding.bytes = fits ? count * sizeof(Element) : Binding::kInvalidSize;
    return slice;
  }

  // The same bytes as elements of another type.
  template <typename Other>
  Handle<Other> As() const {
    Handle<Other> other;
    BindingAccess::Of(other) = binding_;
    return other;
  }

 protected:
  BufferHandle(BindingKind kind, Element* data, size_t count) {
    constexpr size_t kMaxCount =
        std::numeric_limits<std::ptrdiff_t>::max() / sizeof(Element);
    binding_.set_address(data);
    binding_.bytes =
        count <= kMaxCount ? count * sizeof(Element) : Binding::kInvalidSize;
    binding_.kind = kind;
  }
  BufferHandle(BindingKind kind, const BindingHandle& other) {
    binding_ = BindingAccess::Of(other);
    binding_.kind = kind;
  }
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_INTERNAL_BINDING_H_
