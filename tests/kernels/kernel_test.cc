#include "tests/kernels/kernel_test.h"

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstdlib>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/core/cuda/context.h"
#include "src/core/runtime/process.h"

namespace graphlease::test {
namespace {

// NaN in every float type, so that a stray read spoils the result.
constexpr uint8_t kInputFiller = 0xff;
// A huge number, since NaN is sometimes the right answer.
constexpr uint8_t kOutputFiller = 0x7b;

double DefaultTolerance(DataType type) {
  switch (type) {
    case kF16:
      return 2e-3;
    case kBF16:
      return 1.6e-2;
    case kF32:
      return 1e-5;
    case kF64:
      return 1e-12;
    default:
      return 0;
  }
}

testing::AssertionResult AreClose(const Values& actual, const Values& expected,
                                  double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure()
           << "the reference has " << expected.size() << " values, not "
           << actual.size();
  }
  Number squares = 0;
  for (const Number value : expected)
    squares += std::isfinite(value) ? value * value : 0;
  const Number typical = std::sqrt(squares / expected.size());

  size_t wrong = 0;
  testing::AssertionResult failure = testing::AssertionFailure();
  for (size_t i = 0; i < expected.size(); ++i) {
    const Number a = actual[i];
    const Number e = expected[i];
    const bool close =
        std::isfinite(e)
            ? std::abs(a - e) <= tolerance * (std::abs(e) + typical)
            : a == e || (std::isnan(a) && std::isnan(e));
    if (!close && wrong++ < 3)
      failure << "[" << i << "] is " << a << ", not " << e << "; ";
  }
  if (wrong == 0) return testing::AssertionSuccess();
  return failure << wrong << " of " << expected.size() << " are wrong";
}

std::string Describe(const KernelCase& kernel_case) {
  std::string text = "inputs:";
  for (const Operand& input : kernel_case.inputs) {
    const Layout& layout = input.layout;
    absl::StrAppend(&text, " ", NameOf(layout.type), "[",
                    absl::StrJoin(layout.dims, ","), "]/[",
                    absl::StrJoin(layout.strides, ","), "]");
  }
  return text;
}

absl::Status BoundBody(Recorder& recorder, const KernelCase* kernel_case,
                       const std::vector<In<std::byte>>& reads,
                       const std::vector<Out<std::byte>>& writes) {
  Frame frame(recorder, CardUnderTest(), {.allow_tf32 = false});
  Inputs inputs;
  Outputs outputs;
  for (size_t i = 0; i < reads.size(); ++i)
    inputs.push_back(
        kernel_case->inputs[i].layout.In(frame.AddInput(reads[i])));
  for (size_t i = 0; i < writes.size(); ++i)
    outputs.push_back(kernel_case->outputs[i].In(frame.AddOutput(writes[i])));
  return kernel_case->launch(frame, inputs, outputs);
}

// The tensors are the case's inputs and then its outputs.
absl::Status RunCase(Session& session, const KernelCase& kernel_case,
                     const std::vector<GuardedTensor>& tensors) {
  std::vector<In<std::byte>> reads;
  std::vector<Out<std::byte>> writes;
  for (const GuardedTensor& tensor : tensors) {
    const std::span<std::byte> bytes = tensor.buffer();
    if (reads.size() < kernel_case.inputs.size()) {
      reads.emplace_back(bytes.data(), bytes.size());
    } else {
      writes.emplace_back(bytes.data(), bytes.size());
    }
  }
  if (kernel_case.bound)
    return session.Run(0, BoundBody, &kernel_case, reads, writes);
  // The address tells the session that the captured buffers are new.
  return session.Run(0, Frozen([&](Recorder& recorder, const std::byte*) {
                       return BoundBody(recorder, &kernel_case, reads, writes);
                     }),
                     tensors.back().buffer().data());
}

}  // namespace

Draw Normal(double mean, double deviation) {
  return [distribution = std::normal_distribution(mean, deviation)](
             std::mt19937_64& random, int64_t) mutable {
    return distribution(random);
  };
}

Draw Integers(int64_t low, int64_t high) {
  return [=](std::mt19937_64& random, int64_t) {
    return std::uniform_int_distribution(low, high)(random);
  };
}

Draw AnyOf(DataType type) {
  if (IsFloat(type)) return Normal();
  if (type == DataType::kBool) return Integers(0, 1);
  return [type](std::mt19937_64& random, int64_t) {
    const int spare_bits = 64 - 8 * SizeOf(type);
    return IsUnsigned(type)
               ? Number(random() >> spare_bits)
               : Number(static_cast<int64_t>(random()) >> spare_bits);
  };
}

Draw Cycle(const Values& values) {
  return [values](std::mt19937_64&, int64_t position) {
    return values[position % values.size()];
  };
}

void KernelTest::SetUp() {
  ASSERT_OK_AND_ASSIGN(lease_, StreamLease::Create());
  CardUnderTest();  // Asks the device, which a body should not.
  ASSERT_OK_AND_ASSIGN(session_,
                       Session::Create(lease_.token(), {.require_capture = true,
                                                        .trust_bodies = true}));
}

void KernelTest::RunRound(const KernelCase& kernel_case, int skew,
                          std::vector<GuardedTensor>& tensors) {
  std::vector<Values> inputs;
  for (const Operand& input : kernel_case.inputs) {
    Values values(ElementCount(input.layout.dims));
    for (int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = input.draw(random_, i);
    tensors.emplace_back(input.layout, kInputFiller, skew).Upload(values);
    inputs.push_back(tensors.back().values());
  }
  for (const Layout& output : kernel_case.outputs)
    tensors.emplace_back(output, kOutputFiller, skew).Upload({});
  ASSERT_OK(RunCase(session_, kernel_case, tensors));
  const std::vector<Values> expected = kernel_case.reference(inputs);
  ASSERT_OK(session_.Synchronize());

  for (size_t i = 0; i < kernel_case.outputs.size(); ++i) {
    GuardedTensor& output = tensors[inputs.size() + i];
    output.Download();
    const double tolerance = kernel_case.tolerance.value_or(
        DefaultTolerance(kernel_case.outputs[i].type));
    EXPECT_TRUE(AreClose(output.values(), expected[i], tolerance))
        << "output " << i;
    EXPECT_TRUE(output.FillerIsIntact()) << "output " << i;
  }
}

void KernelTest::ExpectMatchesReference(const KernelCase& kernel_case) {
  SCOPED_TRACE(Describe(kernel_case));
  // An empty result queues nothing, so there is nothing to record.
  const bool empty = ElementCount(kernel_case.outputs[0].dims) == 0;
  const char* const rounds[] = {"eager", "recorded", "replayed", "misaligned"};
  // All stay allocated, so that no round can get another's addresses.
  std::vector<GuardedTensor> tensors[4];
  for (int round = 0; round < (empty ? 1 : 4); ++round) {
    SCOPED_TRACE(rounds[round]);
    const int64_t replays = session_.stats().replays;
    RunRound(kernel_case, round == 3 ? 1 : 0, tensors[round]);
    if (round != 2) continue;
    EXPECT_EQ(session_.stats().replays, replays + (kernel_case.bound ? 1 : 0));
    ASSERT_OK_AND_ASSIGN(graph_, session_.Inspect(0));
    EXPECT_EQ(graph_.allocation_nodes, 0);
  }
  EXPECT_OK(session_.Evict(0));
}

absl::Status KernelTest::StatusOfLaunch(const KernelCase& kernel_case) {
  std::vector<GuardedTensor> tensors;
  for (const Operand& input : kernel_case.inputs)
    tensors.emplace_back(input.layout, kInputFiller, 0);
  for (const Layout& output : kernel_case.outputs)
    tensors.emplace_back(output, kOutputFiller, 0);
  absl::Status status = RunCase(session_, kernel_case, tensors);
  EXPECT_OK(session_.Synchronize());
  session_.Evict(0).IgnoreError();
  return status;
}

const kernels::Card& CardUnderTest() {
  static const kernels::Card card = [] {
    EXPECT_OK(internal::StartProcess());
    const auto traits = cuda::Context::Start(0).value().QueryDevice();
    const kernels::Card present = kernels::CardOf(traits.value()).value();
    const char* const name = std::getenv("GRAPHLEASE_TEST_CARD");
    if (name == nullptr) return present;
    const kernels::Card other = kernels::CardNamed(name).value();
    EXPECT_TRUE(kernels::CanImitate(present, other)) << name;
    return other;
  }();
  return card;
}

View AsConstant(Frame& frame, View view) {
  view.buffer = frame.AddConstant(frame.Read(view));
  return view;
}

ErrorFlag::ErrorFlag() {
  void* memory = nullptr;
  EXPECT_EQ(cudaMallocHost(&memory, sizeof(int32_t)), cudaSuccess);
  flag_.reset(static_cast<int32_t*>(memory), cudaFreeHost);
  *flag_ = 0;
}

}  // namespace graphlease::test
