#include "src/executor/bound_tensors.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/heap.h"

namespace graphlease::executor {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// By comparing every byte with every other.
template <typename Spans, typename OtherSpans>
std::vector<size_t> Overlapping(const Spans& tensors,
                                const OtherSpans& others) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < tensors.size(); ++i) {
    bool overlaps = false;
    for (const auto& other : others) {
      for (const std::byte& a : other) {
        for (const std::byte& b : tensors[i]) overlaps |= &a == &b;
      }
    }
    if (overlaps) positions.push_back(i);
  }
  return positions;
}

std::unique_ptr<PlanKernels> NoKernels() {
  return PlanKernels::Choose({}, kernels::kH100, {}).value();
}

class BoundTensorsTest : public testing::Test {
 protected:
  std::span<std::byte> At(size_t offset, size_t size) {
    return std::span(memory_).subspan(offset, size);
  }

  std::array<std::byte, 128> memory_ = {};
  LoadedPlan plan_ = {.kernels = NoKernels()};
  BoundTensors bound_;
};

TEST_F(BoundTensorsTest, FindsJustTheTensorsThatShareAByte) {
  std::mt19937 random;
  for (int round = 0; round < 500; ++round) {
    Tensors tensors;
    for (size_t i = 0, end = 0; i < 6; ++i) {
      tensors.inputs.push_back(At(random() % 64, random() % 12));
      const size_t offset = end + random() % 8;
      end = offset +
            tensors.outputs.emplace_back(At(offset, random() % 5)).size();
    }
    std::ranges::shuffle(tensors.outputs, random);
    bound_.Bind(plan_, tensors);
    ASSERT_EQ(bound_.overlapping_inputs(),
              Overlapping(tensors.inputs, tensors.outputs));
    ASSERT_EQ(bound_.overlapping_outputs(),
              Overlapping(tensors.outputs, tensors.inputs));
  }
}

TEST_F(BoundTensorsTest, OnlyAPlanThatCanUpdatesInPlace) {
  const Tensors tensors = {{At(0, 8), At(4, 2)}, {At(16, 8), At(0, 8)}};
  bound_.Bind(plan_, tensors);
  EXPECT_THAT(bound_.outputs_in_place(), IsEmpty());
  EXPECT_EQ(bound_.overlapping_bytes(), 18);

  LoadedPlan updating = {.kernels = NoKernels()};
  updating.id = plan_.id + 1;
  updating.plan.in_place_updates = {{.input = 0, .output = 1}};
  bound_.Bind(updating, tensors);
  EXPECT_THAT(bound_.outputs_in_place(), ElementsAre(1));
  EXPECT_THAT(bound_.overlapping_inputs(), ElementsAre(1));
  EXPECT_THAT(bound_.overlapping_outputs(), IsEmpty());
}

TEST_F(BoundTensorsTest, NewAddressesAllocateNothing) {
  const Tensors first = {{At(0, 8)}, {At(8, 8)}};
  const Tensors second = {{At(32, 8)}, {At(16, 8)}};
  bound_.Bind(plan_, first);
  const int64_t before = test::HeapUseOfThisThread().allocations;
  bound_.Bind(plan_, second);
  EXPECT_EQ(test::HeapUseOfThisThread().allocations, before);
}

}  // namespace
}  // namespace graphlease::executor
