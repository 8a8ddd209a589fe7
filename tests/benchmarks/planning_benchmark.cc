// Prints the time and the heap memory that planning takes, for encoders of
// BERT-base's depth, and ten and forty times that, and for a decoder with a
// growing cache. Needs no GPU.

#include <malloc.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <limits>
#include <new>
#include <utility>
#include <vector>

#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/planner.h"
#include "tests/model/encoder.h"
#include "tests/model/growing_decoder.h"
#include "tests/model/test_graph.h"

namespace {

size_t live_bytes = 0;
size_t peak_bytes = 0;

}  // namespace

// Once they are inlined, GCC takes malloc() and delete for a mismatch.
[[gnu::noinline]] void* operator new(size_t bytes) {
  void* const block = std::malloc(std::max<size_t>(bytes, 1));
  if (block == nullptr) throw std::bad_alloc();
  live_bytes += malloc_usable_size(block);
  peak_bytes = std::max(peak_bytes, live_bytes);
  return block;
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  live_bytes -= malloc_usable_size(block);
  std::free(block);
}

void operator delete(void* block, size_t /*bytes*/) noexcept {
  operator delete(block);
}

namespace graphlease::model {
namespace {

constexpr int kRepeats = 50;
constexpr int kLength = 128;

void Measure(const char* name, int layers, const TestGraph& model,
             const PlannerOptions& options = {}) {
  const Planner planner = Planner::Create(model.graph(), options).value();
  const std::vector<PlanInput> inputs = model.PlanInputs();

  const size_t before = peak_bytes = live_bytes;
  const Plan plan = planner.MakePlan(inputs).value();
  const size_t peak = peak_bytes - before;
  const size_t kept = live_bytes - before;

  double fastest = std::numeric_limits<double>::infinity();
  for (int i = 0; i < kRepeats; ++i) {
    // Processor time, which other processes do not add to.
    const std::clock_t start = std::clock();
    planner.MakePlan(inputs).IgnoreError();
    fastest =
        std::min(fastest, 1e3 * static_cast<double>(std::clock() - start) /
                              CLOCKS_PER_SEC);
  }
  std::printf("| %s | %d | %zu | %zu | %.2f ms | %zu KiB | %zu KiB |\n", name,
              layers, model.graph().nodes.size(), plan.steps.size(), fastest,
              peak / 1024, kept / 1024);
}

void MeasureAll() {
  std::puts("| Form | Layers | Nodes | Steps | Time | Peak heap | Plan |");
  std::puts("|---|---|---|---|---|---|---|");
  for (const auto& [name, exporter] :
       {std::pair("legacy", Exporter::kLegacy),
        std::pair("dynamo", Exporter::kModern)}) {
    for (const int layers : {12, 120, 480})
      Measure(name, layers, Encoder(exporter, layers, /*batch=*/1, kLength));
  }
  constexpr int kLayers = 30;
  const TestGraph decoder = GrowingDecoder(
      {.layers = kLayers, .batch = 1, .past = [](int) { return kLength; }});
  Measure("decoder, whole", kLayers, decoder,
          {.disabled_rewrites = {"repeated_layers"}});
  Measure("decoder, by layers", kLayers, decoder);
}

}  // namespace
}  // namespace graphlease::model

int main() { graphlease::model::MeasureAll(); }
