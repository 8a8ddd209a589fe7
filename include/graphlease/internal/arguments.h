// How the arguments of a body are compared from call to call.

#ifndef GRAPHLEASE_INTERNAL_ARGUMENTS_H_
#define GRAPHLEASE_INTERNAL_ARGUMENTS_H_

#include <algorithm>
#include <concepts>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "graphlease/internal/binding.h"

namespace graphlease::internal {

// Types that look like values but refer to host memory, so that an equal copy
// proves nothing.
template <typename T>
inline constexpr bool kIsHostReference = false;
template <typename T>
inline constexpr bool kIsHostReference<std::reference_wrapper<T>> = true;
template <typename T>
inline constexpr bool kIsHostReference<std::initializer_list<T>> = true;
template <typename T>
inline constexpr bool kIsHostReference<std::basic_string_view<T>> = true;

template <typename T>
inline constexpr bool kIsOptional = false;
template <typename T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

template <typename T>
inline constexpr bool kIsVariant = false;
template <typename... T>
inline constexpr bool kIsVariant<std::variant<T...>> = true;

template <typename T>
concept IsContainer = requires(const T& container) {
  typename T::value_type;
  container.begin();
  container.end();
} && !std::is_same_v<typename T::value_type, T>;

template <typename T>
concept IsBindingList = IsContainer<T> && IsBinding<typename T::value_type>;

template <typename T>
concept HasAllocator = requires { typename T::allocator_type; };

template <typename T>
concept HasTupleSize = requires { std::tuple_size<T>::value; };

// A container that is nothing but its elements. Any other type with begin() and
// end() may be a view, or a tensor whose shape and address matter too.
template <typename T>
concept IsPlainContainer =
    IsContainer<T> && (HasAllocator<T> || HasTupleSize<T>);

template <typename T>
concept IsTuple = !IsContainer<T> && HasTupleSize<T>;

template <typename Tuple, typename Visit>
void ForEachElement(Tuple& tuple, const Visit& visit) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    using std::get;
    (visit(get<kIndex>(tuple)), ...);
  }(std::make_index_sequence<std::tuple_size_v<std::remove_const_t<Tuple>>>());
}

// Whether T is a binding, or has one among its elements at any depth.
template <typename T>
constexpr bool HoldsBinding() {
  if constexpr (IsPlainContainer<T> || kIsOptional<T>) {
    return HoldsBinding<typename T::value_type>();
  } else if constexpr (kIsVariant<T>) {
    return []<typename... Kinds>(const std::variant<Kinds...>*) {
      return (HoldsBinding<Kinds>() || ...);
    }(static_cast<const T*>(nullptr));
  } else if constexpr (IsTuple<T>) {
    return []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return (HoldsBinding<std::tuple_element_t<kIndex, T>>() || ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else {
    return IsBinding<T>;
  }
}

template <typename T>
constexpr bool IsComparable() {
  if constexpr (kIsHostReference<T> || std::is_reference_v<T> ||
                !std::is_copy_constructible_v<T>) {
    return false;
  } else if constexpr (IsPlainContainer<T>) {
    using Element = typename T::value_type;
    if constexpr (HasAllocator<T>) {
      // With another allocator, kernels may use the elements where they are, so
      // an equal copy is not the same argument.
      if (!std::is_same_v<typename T::allocator_type,
                          std::allocator<Element>>) {
        return false;
      }
    }
    return IsComparable<Element>();
  } else if constexpr (IsBindingList<T>) {
    return false;
  } else if constexpr (kIsOptional<T>) {
    return IsComparable<typename T::value_type>();
  } else if constexpr (kIsVariant<T>) {
    return []<typename... Kinds>(const std::variant<Kinds...>*) {
      return (IsComparable<Kinds>() && ...);
    }(static_cast<const T*>(nullptr));
  } else if constexpr (IsTuple<T>) {
    return []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return (
          IsComparable<std::remove_cv_t<std::tuple_element_t<kIndex, T>>>() &&
          ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else {
    return std::is_trivially_copyable_v<T> || std::equality_comparable<T>;
  }
}

// Whether a graph recorded with `a` serves `b`. Of a binding, only the size is
// recorded. Bytes are compared wherever possible: == calls 0.0 and -0.0 equal,
// and a NaN unequal to itself. Padding can only cause a needless recording.
template <typename T>
bool SameValue(const T& a, const T& b) {
  if constexpr (IsBinding<T>) {
    return BindingAccess::Of(a).bytes == BindingAccess::Of(b).bytes &&
           BindingAccess::Of(a).kind == BindingAccess::Of(b).kind;
  } else if constexpr (IsPlainContainer<T> &&
                       (!std::is_trivially_copyable_v<T> ||
                        HoldsBinding<T>())) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      SameValue<typename T::value_type>);
  } else if constexpr (kIsOptional<T>) {
    return a.has_value() && b.has_value() ? SameValue(*a, *b)
                                          : a.has_value() == b.has_value();
  } else if constexpr (kIsVariant<T>) {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return ((a.index() == kIndex && b.index() == kIndex &&
               SameValue(std::get<kIndex>(a), std::get<kIndex>(b))) ||
              ...);
    }(std::make_index_sequence<std::variant_size_v<T>>());
  } else if constexpr (IsTuple<T>) {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      using std::get;
      return (SameValue(get<kIndex>(a), get<kIndex>(b)) && ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (std::is_empty_v<T> || std::is_null_pointer_v<T>) {
    return true;
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    // NOLINTNEXTLINE(bugprone-*): comparing representations is the point.
    return std::memcmp(&a, &b, sizeof(T)) == 0;
  } else {
    return a == b;
  }
}

template <typename T, typename Visit>
void ForEachBinding(T& argument, const Visit& visit) {
  using Plain = std::remove_const_t<T>;
  [[maybe_unused]] const auto recurse = [&](auto& part) {
    ForEachBinding(part, visit);
  };
  if constexpr (!HoldsBinding<Plain>()) {
    return;
  } else if constexpr (IsBinding<Plain>) {
    visit(BindingAccess::Of(argument));
  } else if constexpr (IsPlainContainer<Plain>) {
    for (auto& element : argument) recurse(element);
  } else if constexpr (kIsOptional<Plain>) {
    if (argument.has_value()) recurse(*argument);
  } else if constexpr (kIsVariant<Plain>) {
    std::visit(recurse, argument);
  } else {
    ForEachElement(argument, recurse);
  }
}

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_INTERNAL_ARGUMENTS_H_
