// Finds the pointers in a body's arguments, so that a session can tell which of
// them lead to host memory.

#ifndef GRAPHLEASE_INTERNAL_POINTER_ARGUMENTS_H_
#define GRAPHLEASE_INTERNAL_POINTER_ARGUMENTS_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "graphlease/internal/arguments.h"

namespace graphlease::internal {

struct PointerArgument {
  const void* address;
  // Of the argument that holds it.
  int index;
};

// Not a function, and not an opaque handle, whose type is incomplete.
template <typename T>
concept IsObjectPointer =
    std::is_pointer_v<T> && !std::is_function_v<std::remove_pointer_t<T>> &&
    (std::is_void_v<std::remove_pointer_t<T>> ||
     requires { sizeof(std::remove_pointer_t<T>); });

template <typename T>
inline constexpr bool kIsSharedPointer = false;
template <typename T>
inline constexpr bool kIsSharedPointer<std::shared_ptr<T>> = true;
template <typename T>
inline constexpr bool kIsSpan = false;
template <typename T>
inline constexpr bool kIsSpan<std::span<T>> = true;
template <typename T>
inline constexpr bool kIsPair = false;
template <typename First, typename Second>
inline constexpr bool kIsPair<std::pair<First, Second>> = true;

template <typename T>
concept IsPlainStruct = std::is_class_v<T> && std::is_aggregate_v<T> &&
                        std::is_default_constructible_v<T> && requires { T{}; };

// C++ cannot list a struct's fields, but it can initialize them. A struct made
// of FieldMarkers has kPointerMark wherever it holds a pointer.
inline constexpr uintptr_t kPointerMark = 0x6c65'6173'6564'a500;
inline constexpr size_t kMaxMarkedFields = 64;

// A class whose fields cannot be told apart, so any word may be a pointer.
template <typename T>
concept IsBlob = (std::is_class_v<T> || std::is_union_v<T>) &&
                 std::is_trivially_copyable_v<T> &&
                 alignof(T) >= alignof(void*) && !IsBinding<T>;

template <IsBlob T>
T MarkedThroughout() {
  std::array<uintptr_t, sizeof(T) / sizeof(uintptr_t)> words;
  words.fill(kPointerMark);
  return std::bit_cast<T>(words);
}

template <typename T>
void CollectPointers(const T& value, int index,
                     std::vector<PointerArgument>& pointers);

// A field that can hold no mark, such as a container, and how to look into it.
struct OpaqueField {
  const void* address;
  void (*collect)(const void* field, int index,
                  std::vector<PointerArgument>& pointers);
};

using OpaqueFields = std::vector<OpaqueField>;

// The return value's optimization makes `field` in its final place.
template <typename T>
T Located(OpaqueFields* fields) {
  T field = T();
  const auto collect = [](const void* value, int index,
                          std::vector<PointerArgument>& pointers) {
    CollectPointers(*static_cast<const T*>(value), index, pointers);
  };
  if (fields != nullptr) fields->push_back({std::addressof(field), collect});
  return field;
}

template <typename T>
T Marked(OpaqueFields* fields);

// A wrapper's converting constructor makes this one ambiguous. What it would
// locate there may not exist in another value, as in an empty optional.
struct FieldMarker {
  template <typename Field>
    requires std::is_default_constructible_v<Field>
  operator Field() && {  // NOLINT(google-explicit-constructor)
    return Marked<Field>(fields);
  }

  OpaqueFields* fields;
};

// For the wrappers that CollectPointers() can open.
struct WrapperMarker {
  template <typename Field>
    requires((kIsOptional<Field> || kIsVariant<Field>) &&
             !std::is_trivially_destructible_v<Field> &&
             std::is_default_constructible_v<Field>)
  operator Field() && {  // NOLINT(google-explicit-constructor)
    return Located<Field>(fields);
  }

  OpaqueFields* fields;
};

// For any other wrapper. It locates nothing.
struct ContentMarker {
  template <typename Field>
    requires std::is_default_constructible_v<Field>
  operator Field() const {  // NOLINT(google-explicit-constructor)
    return Marked<Field>(nullptr);
  }

  OpaqueFields* unused;
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
template <typename T, typename... Markers>
concept CanBeMarkedBy =
    sizeof...(Markers) <= kMaxMarkedFields && requires { T{Markers()...}; };

template <typename T, typename... Markers>
T MarkedStruct([[maybe_unused]] OpaqueFields* fields) {
  if constexpr (CanBeMarkedBy<T, Markers..., WrapperMarker>) {
    return MarkedStruct<T, Markers..., WrapperMarker>(fields);
  } else if constexpr (CanBeMarkedBy<T, Markers..., FieldMarker>) {
    return MarkedStruct<T, Markers..., FieldMarker>(fields);
  } else if constexpr (CanBeMarkedBy<T, Markers..., ContentMarker>) {
    return MarkedStruct<T, Markers..., ContentMarker>(fields);
  } else if constexpr (sizeof...(Markers) == kMaxMarkedFields && IsBlob<T>) {
    return MarkedThroughout<T>();
  } else if constexpr (sizeof...(Markers) > 0) {
    return T{Markers{fields}...};
  } else {
    return T();
  }
}
#pragma GCC diagnostic pop

template <typename T>
T Marked([[maybe_unused]] OpaqueFields* fields) {
  // NOLINTBEGIN(performance-no-int-to-ptr): the mark is never followed.
  if constexpr (IsObjectPointer<T>) {
    return reinterpret_cast<T>(kPointerMark);
  } else if constexpr (kIsSharedPointer<T>) {
    return T(T(), Marked<typename T::element_type*>(fields));
  } else if constexpr (kIsSpan<T>) {
    return T(Marked<typename T::pointer>(fields), size_t{0});
  } else if constexpr (kIsPair<T> && std::is_trivially_destructible_v<T>) {
    return T(Marked<std::remove_cv_t<typename T::first_type>>(nullptr),
             Marked<std::remove_cv_t<typename T::second_type>>(nullptr));
  } else if constexpr (IsPlainStruct<T>) {
    return MarkedStruct<T>(fields);
  } else if constexpr (IsBlob<T>) {
    return MarkedThroughout<T>();
  } else if constexpr (!std::is_trivially_copyable_v<T> &&
                       std::is_move_constructible_v<T>) {
    return Located<T>(fields);
  } else {
    return T();
  }
  // NOLINTEND(performance-no-int-to-ptr)
}

// Never destroyed, since a destructor might follow a mark.
template <typename T>
struct MarkedObject {
  MarkedObject() { ::new (bytes) T(Marked<T>(&opaque_fields)); }

  OpaqueFields opaque_fields;
  alignas(T) std::byte bytes[sizeof(T)] = {};
};

// Gives `visit` each word of `value`, and the word in its place in `other`.
template <typename T, typename Visit>
void ForEachWord(const T& value, const void* other, const Visit& visit) {
  const auto word_at = [](const void* object, size_t at) {
    const void* word = nullptr;
    std::memcpy(static_cast<void*>(&word),
                static_cast<const std::byte*>(object) + at, sizeof(word));
    return word;
  };
  for (size_t at = 0; at + sizeof(void*) <= sizeof(T); at += sizeof(void*))
    visit(word_at(std::addressof(value), at), word_at(other, at));
}

template <typename T>
void CollectPointers(const T& value, int index,
                     std::vector<PointerArgument>& pointers) {
  [[maybe_unused]] const auto recurse = [&](const auto& part) {
    CollectPointers(part, index, pointers);
  };
  constexpr bool kMayOwn =
      !std::is_trivially_copyable_v<T> && IsComparable<T>();
  if constexpr (IsObjectPointer<T>) {
    pointers.push_back(
        {const_cast<const void*>(static_cast<const volatile void*>(value)),
         index});
  } else if constexpr (kIsSharedPointer<T>) {
    recurse(value.get());
  } else if constexpr (IsPlainContainer<T>) {
    if constexpr (!std::is_arithmetic_v<typename T::value_type>) {
      for (const auto& element : value) recurse(element);
    }
  } else if constexpr (!kMayOwn &&
                       requires { std::span(value).data() == value.data(); }) {
    if (!std::span(value).empty()) recurse(value.data());
  } else if constexpr (kIsOptional<T>) {
    if (value.has_value()) recurse(*value);
  } else if constexpr (kIsVariant<T>) {
    std::visit(recurse, value);
  } else if constexpr (IsTuple<T>) {
    ForEachElement(value, recurse);
  } else if constexpr (IsPlainStruct<T> || IsBlob<T>) {
    static const auto& marked = *new MarkedObject<T>;
    ForEachWord(value, marked.bytes, [&](const void* word, const void* mark) {
      if (reinterpret_cast<uintptr_t>(mark) == kPointerMark) recurse(word);
    });
    for (const OpaqueField& field : marked.opaque_fields) {
      const uintptr_t at = reinterpret_cast<uintptr_t>(field.address) -
                           reinterpret_cast<uintptr_t>(marked.bytes);
      if (at >= sizeof(T)) continue;
      field.collect(
          reinterpret_cast<const std::byte*>(std::addressof(value)) + at, index,
          pointers);
    }
  } else if constexpr (kMayOwn) {
    // A copy has other addresses for what it owns, and operator== sees that.
    // What it shares, nothing compares.
    struct Copy {
      T value;
    };
    const std::unique_ptr<Copy> copy(new Copy{T(value)});
    ForEachWord(value, copy.get(), [&](const void* word, const void* copied) {
      if (word == copied) recurse(word);
    });
  }
}

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_INTERNAL_POINTER_ARGUMENTS_H_
