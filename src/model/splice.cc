#include "src/model/splice.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/bodies.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/match.h"

namespace graphlease::model {
namespace {

using Steps = std::vector<Step>;
using Buffers = std::vector<BufferId>;

bool Names(const ConstViewList& views, BufferId buffer) {
  return std::ranges::count(views, buffer, &View::buffer) > 0;
}

bool ReadsFrom(const Step& step, BufferId buffer) {
  return Names(Reads(step.operation), buffer);
}

bool WritesTo(const Step& step, BufferId buffer) {
  return Names(Writes(step.operation), buffer);
}

template <typename Visit>
void ForEachView(Steps& steps, Visit visit) {
  for (Step& step : steps) {
    for (View* view : Reads(step.operation)) visit(*view);
    for (View* view : Writes(step.operation)) visit(*view);
  }
}

void Rename(Steps& steps, BufferId from, BufferId to) {
  ForEachView(steps, [=](View& view) {
    if (view.buffer == from) view.buffer = to;
  });
}

// Whether the step reads `state` only at the places where it writes.
bool UpdatesInPlace(const Operation& operation, BufferId state) {
  View out = *Writes(operation)[0];
  out.buffer = state;
  const auto* scatter = std::get_if<Scatter>(&operation);
  return IsOneOf<Elementwise, Scatter>(operation) &&
         std::ranges::all_of(Reads(operation), [&](const View* view) {
           return view->buffer != state ||
                  ((scatter == nullptr || view == &scatter->data) &&
                   view->dims == out.dims && SameElements(*view, out));
         });
}

// Whether a round can write `next` straight over `state`.
bool CanOverwrite(const Steps& steps, BufferId state, BufferId next) {
  bool has_begun = false;
  for (const Step& step : steps) {
    const bool writes = WritesTo(step, next);
    if (ReadsFrom(step, state) &&
        (has_begun || (writes && !UpdatesInPlace(step.operation, state))))
      return false;
    // It keeps what it has derived from a mask's buffer.
    const auto* attention = std::get_if<Attention>(&step.operation);
    if (attention != nullptr && attention->mask &&
        attention->mask->buffer == next)
      return false;
    has_begun |= writes;
  }
  return true;
}

class Splicer {
 public:
  Splicer(Draft& draft, const std::function<void(Draft&)>& rewrite)
      : draft_(draft), rewrite_(rewrite) {}

  void Add(Steps steps) {
    for (Step& step : steps) {
      if (const auto* conditional = std::get_if<Conditional>(&step.operation)) {
        conditional->max_rounds ? AddLoop(step.name, *conditional)
                                : AddIf(step.name, *conditional);
      } else {
        if (depth_ > 0 && IsOneOf<MatMul, Convolution>(step.operation)) {
          for (View* view : Reads(step.operation)) Stage(step.name, *view);
        }
        draft_.steps.push_back(std::move(step));
      }
    }
  }

 private:
  // Gives how many steps they have become.
  size_t AddBody(Steps steps) {
    const size_t before = draft_.steps.size();
    ++depth_;
    Add(std::move(steps));
    --depth_;
    return draft_.steps.size() - before;
  }

  View CopyToScratch(const std::string& name, const View& view, Steps& steps) {
    View copy = draft_.AddScratch(view.type, view.dims);
    steps.push_back({name, MakeCopy(view, copy)});
    return copy;
  }

  // Rewrites may have made the operand a view of something else.
  BufferId BufferOf(const std::string& name, const View& operand) {
    return draft_.IsWhole(operand)
               ? operand.buffer
               : CopyToScratch(name, operand, draft_.steps).buffer;
  }

  // A buffer for the bodies to write. Unless it is the result's own, `after`
  // gets a copy.
  BufferId PlaceFor(const std::string& name, const View& result,
                    bool needs_scratch, Steps& after) {
    if (draft_.IsWhole(result) &&
        (!needs_scratch || draft_.Is(BufferKind::kScratch, result)))
      return result.buffer;
    const View place = draft_.AddScratch(result.type, result.dims);
    after.push_back({name, MakeCopy(place, result)});
    return place.buffer;
  }

  // The body's steps, on buffers of the whole draft.
  Steps Adopt(Draft body, const Buffers& inputs, const Buffers& outputs) {
    rewrite_(body);
    const auto first = static_cast<BufferId>(draft_.buffers.size());
    ForEachView(body.steps, [&](View& view) {
      const DraftBuffer& buffer = body.buffers[view.buffer];
      if (buffer.kind == BufferKind::kInput) {
        view.buffer = inputs[buffer.index];
      } else if (buffer.kind == BufferKind::kOutput) {
        view.buffer = outputs[buffer.index];
      } else {
        view.buffer += first;
      }
    });
    for (DraftBuffer& buffer : body.buffers) {
      for (View& part : buffer.parts) part.buffer += first;
      draft_.buffers.push_back(std::move(buffer));
    }
    return std::move(body.steps);
  }

  // Has a view of an input read a copy of the range that it spans. The copy is
  // made just before, or else before the outermost loop.
  void Stage(const std::string& name, View& view) {
    if (!draft_.Is(BufferKind::kInput, view)) return;
    int64_t first = view.offset;
    int64_t last = view.offset;
    for (int axis = 0; axis < view.rank(); ++axis) {
      (view.strides[axis] < 0 ? first : last) +=
          view.strides[axis] * (view.dims[axis] - 1);
    }
    // The view stays as well aligned as it was.
    first -= first % static_cast<int64_t>(kScratchAlignment);
    const View range =
        Slice(draft_.Whole(view.buffer), 0, first, last - first + 1);
    view.buffer =
        CopyToScratch(name, range, before_loop_ ? *before_loop_ : draft_.steps)
            .buffer;
    view.offset -= first;
  }

  Conditional& At(size_t index) {
    return std::get<Conditional>(draft_.steps[index].operation);
  }

  void AddIf(const std::string& name, const Conditional& step) {
    Buffers inputs;
    for (const View& operand : step.operands)
      inputs.push_back(BufferOf(name, operand));
    Steps after;
    Buffers outputs;
    for (const View& result : step.results)
      outputs.push_back(PlaceFor(name, result, /*needs_scratch=*/false, after));
    const View flag = draft_.Is(BufferKind::kScratch, step.flag)
                          ? step.flag
                          : CopyToScratch(name, step.flag, draft_.steps);
    const size_t index = draft_.steps.size();
    draft_.steps.push_back({name, Conditional{.flag = flag}});
    const std::vector<Draft>& branches = step.bodies->drafts;
    const size_t body_steps = AddBody(Adopt(branches[0], inputs, outputs));
    const size_t else_steps = AddBody(Adopt(branches[1], inputs, outputs));
    At(index).body_steps = body_steps;
    At(index).else_steps = else_steps;
    Add(std::move(after));
  }

  // Stores `row` in `rows` as soon as it is written.
  void AddScan(const std::string& name, BufferId row, BufferId rows,
               BufferId round, Steps& body) const {
    const DraftBuffer& buffer = draft_.buffers[row];
    const Dims dims = {1, buffer.count};
    const View all =
        DenseView(rows, buffer.type,
                  {draft_.buffers[rows].count / buffer.count, buffer.count});
    const auto last =
        std::find_if(body.rbegin(), body.rend(),
                     [row](const Step& step) { return WritesTo(step, row); });
    body.insert(
        last.base(),
        {name, Scatter{.data = all,
                       .indices = {round, DataType::kInt64, 0, dims, {0, 0}},
                       .updates = DenseView(row, buffer.type, dims),
                       .out = all}});
  }

  // If `output` is only a copy of one of the body's own buffers, which are
  // those from `first_own` on, it takes that one's place. Rewrites leave such a
  // copy where a library reads the value, since they take the output for a
  // caller's.
  void SkipCopy(BufferId output, BufferId first_own, Steps& body) const {
    const auto writer = std::ranges::find_if(
        body, [output](const Step& step) { return WritesTo(step, output); });
    if (writer == body.end()) return;
    const auto* copy = std::get_if<Elementwise>(&writer->operation);
    if (copy == nullptr || !IsCopy(*copy)) return;
    const View from = copy->inputs[0];
    if (from.buffer < first_own || !draft_.Is(BufferKind::kScratch, from) ||
        from.type != copy->out.type || copy->expression[0].type != from.type ||
        !draft_.IsWhole(from) || !draft_.IsWhole(copy->out))
      return;
    body.erase(writer);
    Rename(body, from.buffer, output);
  }

  // Makes `next` the state of the following round.
  void Carry(const std::string& name, BufferId state, BufferId next,
             Steps& body, Steps& ending) const {
    if (CanOverwrite(body, state, next)) {
      Rename(body, next, state);
    } else {
      ending.push_back(
          {name, MakeCopy(draft_.Whole(next), draft_.Whole(state))});
    }
  }

  void AddLoop(const std::string& name, const Conditional& step) {
    const size_t states = step.bodies->states;
    Steps after;
    Buffers results;
    Buffers outputs;
    for (const View& result : step.results) {
      const bool is_state = results.size() < states;
      results.push_back(PlaceFor(name, result, is_state, after));
      const int64_t rows = is_state ? 1 : step.max_rounds.value();
      outputs.push_back(
          draft_.AddScratch(result.type, {result.count() / rows}).buffer);
    }
    Buffers inputs;
    for (const View& operand : step.operands) {
      if (inputs.size() >= states) {
        inputs.push_back(BufferOf(name, operand));
        continue;
      }
      inputs.push_back(results[inputs.size()]);
      const View state = DenseView(inputs.back(), operand.type, operand.dims);
      draft_.steps.push_back({name, MakeCopy(operand, state)});
    }
    const auto first_own = static_cast<BufferId>(draft_.buffers.size());
    Steps body = Adopt(step.bodies->drafts[0], inputs, outputs);
    for (const BufferId output : outputs) SkipCopy(output, first_own, body);
    for (size_t i = states; i < results.size(); ++i)
      AddScan(name, outputs[i], results[i], results[states - 1], body);
    Steps ending;
    for (size_t i = 0; i < states; ++i)
      Carry(name, results[i], outputs[i], body, ending);
    std::ranges::move(ending, std::back_inserter(body));

    const size_t index = draft_.steps.size();
    draft_.steps.push_back(
        {name, Conditional{.flag = DenseView(results[0], DataType::kBool, {}),
                           .max_rounds = step.max_rounds}});
    const bool is_outermost = !before_loop_.has_value();
    if (is_outermost) before_loop_.emplace();
    const size_t body_steps = AddBody(std::move(body));
    At(index).body_steps = body_steps;
    if (is_outermost) {
      draft_.steps.insert(draft_.steps.begin() + static_cast<ptrdiff_t>(index),
                          before_loop_->begin(), before_loop_->end());
      before_loop_.reset();
    }
    Add(std::move(after));
  }

  Draft& draft_;
  const std::function<void(Draft&)>& rewrite_;
  // How many bodies are open.
  int depth_ = 0;
  // While a loop is open, the steps to put before the outermost.
  std::optional<Steps> before_loop_;
};

}  // namespace

void SpliceBodies(Draft& draft, const std::function<void(Draft&)>& rewrite) {
  if (HasStep<Conditional>(draft))
    Splicer(draft, rewrite).Add(std::exchange(draft.steps, {}));
}

}  // namespace graphlease::model
