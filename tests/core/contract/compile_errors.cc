// Misuse that must not compile. As it stands this file compiles, which shows
// that only the marked lines are at fault. check_compile_errors.py turns them
// on, and expects each to give the error that follows "error:".

#include <functional>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graphlease/graphlease.h"

namespace graphlease::test {

void Reads(const float* x);
void Writes(float* x);
void TakesLong(long n);

struct NoEquality {
  std::vector<int> values;
};

using Either = std::variant<int, std::string_view>;

void MisuseSession(Session& s, int n, const std::string& text) {
  const auto any = [](Recorder&, const auto&...) {};
  const auto captures = [n](Recorder&) { static_cast<void>(n); };
  const std::function<void(Recorder&)> erased = captures;
  const std::vector<std::string_view> views = {text};
  std::vector<In<float>> list(2);
  absl::Status status = s.Run(0, Frozen(captures));
  status = s.Run(0, Frozen(erased));
  status = s.RunEagerly(captures);
  status = s.Run(0, any, n, text, list, std::span(text), std::pair(n, text));
#ifdef MUST_NOT_COMPILE
  status = s.Run(0, captures);                      // error: captures change
  status = s.Capture(0, [&](Recorder&) { ++n; });   // error: captures change
  status = s.Run(0, erased);                        // error: captures change
  status = s.Run(0, any, NoEquality{});             // error: compared by value
  status = s.Run(0, any, std::unique_ptr<int>());   // error: compared by value
  status = s.Run(0, any, std::ref(n));              // error: compared by value
  status = s.Run(0, any, views[0]);                 // error: compared by value
  status = s.Run(0, any, views);                    // error: compared by value
  status = s.Run(0, any, std::tie(n));              // error: compared by value
  status = s.Run(0, any, std::span(list));          // error: compared by value
  status = s.Run(0, any, std::optional(views[0]));  // error: compared by value
  status = s.Run(0, any, Either(views[0]));         // error: compared by value
  status = s.Run(0, any, std::pmr::vector<int>());  // error: compared by value
#endif
}

void MisuseRecorder(Recorder& r, In<float> in, Out<float> out,
                    [[maybe_unused]] Out<int> ints, int n) {
  const auto step = [](cudaStream_t, const auto&...) {};
  absl::Status status = r.Launch("", Reads, {}, in);
  status = r.Launch("", Writes, {}, out);
  status = r.Launch("", TakesLong, {}, Scalar<long>(n));
  status = r.Eager(step, in, n);
#ifdef MUST_NOT_COMPILE
  status = r.Launch("", Writes, {}, in);            // error: const for an In
  status = r.Launch("", Reads, {}, ints);           // error: const for an In
  status = r.Launch("", TakesLong, {}, Scalar(n));  // error: the Scalar's type
  status = r.Eager([&](cudaStream_t) { ++n; });     // error: runs again
  status = r.Eager(step, std::ref(n));              // error: owns its arguments
#endif
}

// Access may narrow and never widen, and a body cannot read a binding.
static_assert(!std::is_constructible_v<Out<float>, In<float>>);
static_assert(!std::is_constructible_v<InOut<float>, Out<float>>);
static_assert(!std::is_constructible_v<const float*, In<float>>);
static_assert(!std::is_constructible_v<int, Scalar<int>>);

}  // namespace graphlease::test
