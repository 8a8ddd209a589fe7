// A replay equals the eager run although the body has state on the host.

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "src/base/status_macros.h"
#include "tests/core/contract/replay_fixture.h"

namespace graphlease::test {
namespace {

using HostState = ReplayTest;
WITH_AND_WITHOUT_VALIDATION(HostState);

struct Model {
  absl::Status Prefill(Recorder& r, int* y) const {
    return FillWith(r, y, 1, value);
  }
  absl::Status Decode(Recorder& r, int* y) const {
    return FillWith(r, y, 1, -value);
  }

  int value = 1;
};

TEST_P(HostState, TwoCallablesOfOneTypeEachRunTheirOwnWork) {
  const Model model;
  using Function = std::function<absl::Status(Recorder&, int*)>;
  const auto alternate = [&](int key, const auto& first, const auto& second) {
    for (const int which : {0, 0, 0, 0, 1, 1, 1, 1, 0, 1, 0, 1, 0, 1, 0, 1}) {
      EXPECT_OK(session_.Run(key, which == 0 ? first : second, y_.get()));
      EXPECT_EQ(Read(y_), which == 0 ? 1 : -1) << "key " << key;
    }
  };
  const auto prefill = std::bind_front(&Model::Prefill, &model);
  const auto decode = std::bind_front(&Model::Decode, &model);
  alternate(0, Frozen(prefill), Frozen(decode));
  alternate(1, Frozen(Function(prefill)), Frozen(Function(decode)));
  const auto make = [](const Ints& values) {
    return Frozen(
        [values](Recorder& r, int* y) { return FillWith(r, y, 1, values[0]); });
  };
  alternate(2, make({1}), make({-1}));
  EXPECT_EQ(session_.stats().cached_graphs, 6U);
  EXPECT_EQ(session_.stats().fallbacks, 0);
}

void Store(cudaStream_t stream, int* y, int value) {
  LaunchOn(stream, FillKernel, y, 1, value);
}

TEST_P(HostState, TwoCallablesThatDifferOnlyInAStepEachRunTheirOwn) {
  using Function = std::function<absl::Status(Recorder&)>;
  const Frozen one(Function([&](Recorder& r) {
    return r.Eager([](cudaStream_t s, int* y) { Store(s, y, 1); }, y_.get());
  }));
  const Frozen two(Function([&](Recorder& r) {
    return r.Eager([](cudaStream_t s, int* y) { Store(s, y, 2); }, y_.get());
  }));
  for (int i = 0; i < kManyCalls; ++i) {
    const bool is_first = i / kCalls % 2 == 0;
    EXPECT_OK(session_.Run(0, is_first ? one : two));
    EXPECT_EQ(Read(y_), is_first ? 1 : 2);
  }
}

TEST_P(HostState, AFrozenThatIsMadeForEachCallReplays) {
  int body_calls = 0;
  for (int i = 0; i < kManyCalls; ++i) {
    const int value = i / 6;
    EXPECT_OK(session_.Run(0, Frozen([&, value](Recorder& r) {
                             ++body_calls;
                             return FillWith(r, y_.get(), 1, value);
                           })));
    EXPECT_EQ(Read(y_), value);
    EXPECT_OK(session_.Run(1, Frozen([&, list = Ints{-value}](Recorder& r) {
                             return FillWith(r, y_.get(), 1, list[0]);
                           })));
    EXPECT_EQ(Read(y_), -value);
  }
  EXPECT_EQ(session_.stats().replays, 2 * (kManyCalls - 3));
  EXPECT_EQ(body_calls, validates() ? kManyCalls : 5);
}

struct Context {
  int sizes[3];
  cudaStream_t opaque;
  struct {
    float scale;
    const Model* model;
  } inner;
};

class Wrapper {
 public:
  explicit Wrapper(const Model* model) : model_(model) {}
  const Model* get() const { return model_; }

 private:
  const Model* model_;
};

struct Referrer {
  const Model& model;
};

struct Named {
  char name[100];
  const Model* model;
};

struct Perhaps {
  std::optional<const Model*> model;
};

struct Owner {
  std::string name;
  std::shared_ptr<Model> model;
  bool operator==(const Owner&) const = default;
};

// A wrapper that the library does not know.
template <typename T>
class Slot {
 public:
  Slot() = default;
  template <std::convertible_to<T> U>
  Slot(U&& value)  // NOLINT(google-explicit-constructor)
      : value_(static_cast<T>(std::forward<U>(value))) {}

  void reset() { value_.reset(); }
  bool operator==(const Slot&) const = default;

 private:
  std::optional<T> value_;
};

struct Batch {
  struct Part {
    std::string name;
    std::vector<const Model*> models;
    bool operator==(const Part&) const = default;
  };
  Ints sizes;
  Part part;
  std::optional<std::shared_ptr<Model>> spare;
  std::optional<Part> extra;
  Slot<Part> loaded;
  std::pair<const Model*, int> ranked;
  bool operator==(const Batch&) const = default;
};

struct Tagged {
  int kind;
  union {
    int64_t number;
    const Model* model;
  } value;
};

// Its fields are hidden, and it cannot be copied as bytes.
class Layer {
 public:
  explicit Layer(std::shared_ptr<Model> model) : model_(std::move(model)) {}
  Layer(const Layer&) = default;
  Layer& operator=(const Layer&) = default;
  virtual ~Layer() = default;

  const Model* get() const { return model_.get(); }
  bool operator==(const Layer&) const = default;

 private:
  Ints sizes_ = {1, 2, 3};
  std::string name_ = "a name that is too long to be stored in place";
  std::shared_ptr<Model> model_;
};

TEST_P(HostState, AnObjectPassedByPointerMakesTheCallEager) {
  const auto model = std::make_shared<Model>();
  int key = 0;
  const auto check = [&](const auto& argument, auto find) {
    const auto body = [](Recorder& r, int* y, const auto& passed) {
      return decltype(find)()(passed)->Prefill(r, y);
    };
    ++key;
    for (model->value = 0; model->value < 6; ++model->value) {
      for (int i = 0; i < 3; ++i)
        EXPECT_OK(session_.Run(key, body, y_.get(), argument));
      EXPECT_EQ(Read(y_), model->value) << "key " << key;
    }
    ExpectEagerBecauseOf("argument 1 points to host memory");
  };
  check(model.get(), [](Model* m) { return m; });
  check(model, [](const auto& m) { return m; });
  check(static_cast<void*>(model.get()),
        [](void* m) { return static_cast<Model*>(m); });
  check(std::span(model.get(), 1), [](auto m) { return m.data(); });
  check(std::vector{model.get()}, [](const auto& m) { return m[0]; });
  check(std::pair(1, std::optional(model)),
        [](const auto& m) { return *m.second; });
  check(Context{.inner = {1, model.get()}},
        [](const Context& c) { return c.inner.model; });
  check(Wrapper(model.get()), [](const Wrapper& w) { return w.get(); });
  check(Referrer{*model}, [](const Referrer& r) { return &r.model; });
  check(Named{"", model.get()}, [](const Named& n) { return n.model; });
  check(Perhaps{model.get()},
        [](const Perhaps& p) { return p.model.value_or(nullptr); });
  check(Owner{"owner", model}, [](const Owner& o) { return o.model; });
  check(Batch{.part = {"part", {model.get()}}},
        [](const Batch& b) { return b.part.models[0]; });
  check(Batch{.spare = model},
        [](const Batch& b) { return b.spare.value_or(nullptr); });
  check(Batch{.extra = Batch::Part{"part", {model.get()}}},
        [](const Batch& b) { return b.extra.value_or(b.part).models[0]; });
  check(Batch{.ranked = {model.get(), 1}},
        [](const Batch& b) { return b.ranked.first; });
  check(Tagged{.kind = 1, .value = {.model = model.get()}},
        [](const Tagged& t) { return t.value.model; });
  check(Layer(model), [](const Layer& l) { return l.get(); });
}

TEST_P(HostState, WhatAnArgumentOwnsReplays) {
  const auto body = [](Recorder& r, int* y, const Batch&, const Layer&) {
    return Increment(r, y);
  };
  const Model model;
  Batch batch = {.sizes = {4, 5}, .part = {"part", {nullptr}}};
  // Their old contents are still in their bytes.
  const Batch::Part gone = {"gone", {&model, &model, &model}};
  batch.extra = gone;
  batch.loaded = gone;
  batch.extra.reset();
  batch.loaded.reset();
  for (int i = 0; i < kCalls; ++i)
    EXPECT_OK(session_.Run(0, body, y_.get(), batch, Layer(nullptr)));
  EXPECT_EQ(Read(y_), kCalls);
  ExpectReplays();
}

TEST_P(HostState, HandlesLiteralsAndNullPointersReplay) {
  const auto body = [](Recorder& r, int* y, cudaStream_t, const char*,
                       const Model*,
                       const Context&) { return Increment(r, y); };
  const Context context = {.opaque = stream()};
  for (int i = 0; i < kCalls; ++i)
    EXPECT_OK(
        session_.Run(0, body, y_.get(), stream(), +"name", nullptr, context));
  EXPECT_EQ(Read(y_), kCalls);
  ExpectReplays();
}

TEST_P(HostState, AMemberFunctionIsABodyAndReplaysOnceFrozen) {
  Model model;
  for (; model.value < kCalls; ++model.value) {
    EXPECT_OK(session_.Run(0, &Model::Prefill, &model, y_.get()));
    EXPECT_EQ(Read(y_), model.value);
  }
  ExpectEagerBecauseOf("Frozen");
  for (const auto member : {&Model::Prefill, &Model::Decode}) {
    for (int i = 0; i < kCalls; ++i)
      EXPECT_OK(session_.Run(1, Frozen(member), &model, y_.get()));
    EXPECT_EQ(Read(y_), member == &Model::Prefill ? kCalls : -kCalls);
  }
  EXPECT_EQ(session_.stats().replays, 2 * (kCalls - 2));
}

TEST_P(HostState, ACounterGivesTheEagerSequence) {
  int key = 0;
  const auto check = [&](auto use) {
    int counter = 0;
    const Frozen body([&](Recorder& r) { return use(r, counter++); });
    ++key;
    for (int i = 0; i < 3 * kManyCalls; ++i) {
      EXPECT_OK(session_.Run(key, body));
      EXPECT_EQ(Read(y_), i) << "key " << key;
    }
    ExpectEagerBecauseOf("differs from call to call");
  };
  const DeviceBuffer quad(Ints(4));
  check([&](Recorder& r, int n) { return FillWith(r, y_.get(), 1, n); });
  check([&](Recorder& r, int n) {
    LaunchOn(r.stream(), StoreQuadKernel, quad.get(), Quad{{0, 0, 0, n}});
    LaunchOn(r.stream(), ScaleKernel, quad.get() + 3, y_.get(), 1, 1);
    return absl::OkStatus();
  });
  check([&](Recorder& r, int n) {
    const auto step = [](cudaStream_t stream, int* y, int value) {
      LaunchOn(stream, FillKernel, y, 1, value);
    };
    return r.Eager(step, y_.get(), n);
  });
  check([&](Recorder& r, int n) {
    const auto step = [](cudaStream_t s, int* y, const Ints& values) {
      Store(s, y, values[1]);
    };
    return r.Eager(step, y_.get(), Ints{0, n});
  });
  // With a stream that stays forked.
  const auto side = MakeStream();
  const auto event = MakeEvent();
  check([&](Recorder& r, int n) {
    Store(r.stream(), y_.get(), n);
    cudaEventRecord(event.get(), r.stream());
    cudaStreamWaitEvent(side.get(), event.get());
    Store(side.get(), quad.get(), n);
    return absl::OkStatus();
  });
}

TEST_P(HostState, SetUpThatWasRecordedIsNotRepeated) {
  Reopen({.eager_calls = 0, .validate = validates()});
  bool is_set_up = false;
  const Frozen body([&](Recorder& r) {
    if (!std::exchange(is_set_up, true))
      GL_RETURN_IF_ERROR(FillWith(r, y_.get(), 1, 100));
    return Increment(r, y_.get());
  });
  for (int i = 0; i < kManyCalls; ++i) EXPECT_OK(session_.Run(0, body));
  EXPECT_EQ(Read(y_), 100 + kManyCalls);
  ExpectReplays();
}

TEST_P(HostState, AnArgumentWrittenToPinnedMemoryArrives) {
  const auto body = [](Recorder& r, bool copies, int value, int* pinned,
                       int* y) {
    pinned[1] = value;
    if (copies) {
      cudaMemcpyAsync(y, pinned + 1, sizeof(int), cudaMemcpyDefault,
                      r.stream());
    } else {
      LaunchOn(r.stream(), ScaleKernel, pinned + 1, y, 1, 1);
    }
  };
  const PinnedBuffer pinned({0, 0});
  for (const bool copies : {true, false}) {
    for (const int value :
         {1, 1, 1, 1, 2, 2, 2, 1, 1, 2, 2, 1, 1, 2, 1, 1, 1}) {
      // The caller owns the word beside it, and other keys use the buffer too.
      ++pinned[0];
      EXPECT_OK(session_.Run({copies, {value % 2}}, body, copies, value,
                             pinned.get(), y_.get()));
      EXPECT_EQ(Read(y_), value);
    }
  }
  ExpectReplays();
}

TEST_P(HostState, AWordOfAnUploadIsFollowedBesideTheCallers) {
  const auto body = [](Recorder& r, int value, int* pinned, int* y) {
    pinned[1] = value;
    cudaMemcpyAsync(y, pinned, 512, cudaMemcpyDefault, r.stream());
  };
  const PinnedBuffer pinned(Ints(128));
  const DeviceBuffer y(Ints(128));
  for (const int value : {1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 1, 1, 2, 1}) {
    ++pinned[0];
    EXPECT_OK(session_.Run(value, body, value, pinned.get(), y.get()));
    EXPECT_EQ(Read(y), pinned[0]);
    EXPECT_EQ(y.Read()[1], value);
  }
}

TEST_P(HostState, ACounterWrittenToPinnedMemoryArrives) {
  const PinnedBuffer pinned({0});
  const Frozen body([&](Recorder& r) {
    ++pinned[0];
    cudaMemcpyAsync(y_.get(), pinned.get(), sizeof(int), cudaMemcpyDefault,
                    r.stream());
  });
  for (int i = 1; i <= 2 * kManyCalls; ++i) {
    EXPECT_OK(session_.Run(0, body));
    EXPECT_EQ(Read(y_), i);
  }
  EXPECT_THAT(session_.stats().last_fallback_reason,
              ::testing::HasSubstr("writes something new"));
}

TEST_P(HostState, PinnedMemoryThatTheBodyReadsIsFollowed) {
  const auto body = [](Recorder& r, const int* pinned, int* y) {
    return FillWith(r, y, 1, *pinned / 8);
  };
  const PinnedBuffer pinned({0});
  for (int i = 0; i < 2 * kManyCalls; ++i) {
    pinned[0] = i;
    EXPECT_OK(session_.Run(0, body, pinned.get(), y_.get()));
    EXPECT_EQ(Read(y_), i / 8);
  }
}

TEST_P(HostState, PinnedMemoryThatTheCallerFillsReplays) {
  const PinnedBuffer pinned(Ints(5000));
  const DeviceBuffer y(Ints(5000));
  int body_calls = 0;
  const Frozen body([&](Recorder& r) {
    ++body_calls;
    cudaMemcpyAsync(y.get(), pinned.get(), 5000 * sizeof(int),
                    cudaMemcpyDefault, r.stream());
  });
  for (int i = 0; i < kManyCalls; ++i) {
    std::fill_n(pinned.get(), 5000, i);
    EXPECT_OK(session_.Run(0, body));
    EXPECT_EQ(Read(y), i);
  }
  EXPECT_EQ(session_.stats().replays, kManyCalls - 2);
  EXPECT_EQ(body_calls, validates() ? kManyCalls : 4);
}

TEST_P(HostState, AWorkspaceThatAnotherKeyRegrowsIsNotUsedAgain) {
  std::optional<DeviceBuffer> workspace;
  int size = 0;
  const Frozen body([&](Recorder& r, int n) {
    if (n > size) workspace.emplace(Ints(size = n));
    GL_RETURN_IF_ERROR(FillWith(r, workspace->get(), 1, n));
    return r.Launch("out", ScaleKernel, kShape, workspace->get(), y_.get(), 1,
                    1);
  });
  for (int i = 0; i < kCalls; ++i) EXPECT_OK(session_.Run(0, body, 1));
  EXPECT_OK(session_.Run(1, body, 1 << 20));
  const DeviceBuffer other({7});
  EXPECT_TRUE(FailsWith(session_.Inspect(0), kMisuse, {"freed"}));
  for (int i = 0; i < kCalls; ++i) EXPECT_OK(session_.Run(0, body, 1));
  EXPECT_EQ(Read(y_), 1);
  EXPECT_EQ(Read(other), 7);
  EXPECT_EQ(session_.stats().updates, 1);
}

TEST_P(HostState, MemoryThatTheCallerReplacesIsNotUsedAgain) {
  std::optional<DeviceBuffer> weights;
  const Frozen body([&](Recorder& r) {
    return r.Launch("k", ScaleKernel, kShape, weights->get(), y_.get(), 1, 1);
  });
  std::vector<DeviceBuffer> others;
  for (int value = 1; value <= 3; ++value) {
    weights.reset();
    others.emplace_back(Ints{0});
    weights.emplace(Ints{value});
    for (int i = 0; i < kCalls; ++i) {
      EXPECT_OK(session_.Run(0, body));
      EXPECT_EQ(Read(y_), value);
    }
  }
  ExpectReplays();
}

TEST_P(HostState, AnArgumentThatChangesAtEveryCallIsNamed) {
  for (int i = 0; i < kManyCalls; ++i)
    EXPECT_OK(session_.Run(0, FillWith, y_.get(), 1, i));
  EXPECT_EQ(Read(y_), kManyCalls - 1);
  EXPECT_EQ(session_.stats().unreplayed_updates, kManyCalls - 2);
  ExpectEagerBecauseOf("argument 2 changes at every call");
  ExpectEagerBecauseOf("Scalar");
}

}  // namespace
}  // namespace graphlease::test
