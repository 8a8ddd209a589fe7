#include "src/tensor/operation.h"

#include <tuple>
#include <type_traits>
#include <variant>

#include "absl/container/inlined_vector.h"
#include "src/tensor/view.h"

namespace graphlease {
namespace {

template <typename List, typename Part>
void Collect(List& views, Part& part);

template <typename List, typename... Parts>
void CollectEach(List& views, const std::tuple<Parts&...>& parts) {
  std::apply([&views](Parts&... part) { (Collect(views, part), ...); }, parts);
}

template <typename List, typename Part>
void Collect(List& views, Part& part) {
  if constexpr (std::is_same_v<const Part, const View>) {
    views.push_back(&part);
  } else if constexpr (requires { part.has_value(); }) {
    if (part.has_value()) Collect(views, *part);
  } else if constexpr (requires { part.begin(); }) {
    for (auto& element : part) Collect(views, element);
  } else {
    CollectEach(views, Part::Reads(part));
  }
}

// `Op` is Operation or const Operation, and `List` has pointers to match.
template <typename List, typename Op>
List ListReads(Op& operation) {
  List views;
  std::visit([&views](auto& step) { Collect(views, step); }, operation);
  return views;
}

template <typename List, typename Op>
List ListWrites(Op& operation) {
  List views;
  std::visit(
      [&views]<typename Step>(Step& step) {
        if constexpr (requires { Step::Writes(step); }) {
          CollectEach(views, Step::Writes(step));
        } else {
          views.push_back(&step.out);
        }
      },
      operation);
  return views;
}

}  // namespace

ViewList Reads(Operation& operation) { return ListReads<ViewList>(operation); }

ConstViewList Reads(const Operation& operation) {
  return ListReads<ConstViewList>(operation);
}

ViewList Writes(Operation& operation) {
  return ListWrites<ViewList>(operation);
}

ConstViewList Writes(const Operation& operation) {
  return ListWrites<ConstViewList>(operation);
}

}  // namespace graphlease
