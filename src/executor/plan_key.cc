#include "src/executor/plan_key.h"

#include <cstddef>
#include <cstring>

namespace graphlease::executor {
namespace {

size_t WordsFor(size_t bytes) {
  return (bytes + sizeof(int64_t) - 1) / sizeof(int64_t);
}

}  // namespace

PlanKeyBuffer KeyOf(std::span<const model::PlanInput> inputs,
                    std::span<const int> host_inputs) {
  size_t words = 0;
  for (const model::PlanInput& input : inputs) words += input.dims.size() + 2;
  for (const int i : host_inputs) words += WordsFor(inputs[i].value.size());
  PlanKeyBuffer key(words);
  int64_t* next = key.data();
  auto host_input = host_inputs.begin();
  for (int i = 0; i < std::ssize(inputs); ++i) {
    *next++ = std::ssize(inputs[i].dims);
    for (const int64_t extent : inputs[i].dims) *next++ = extent;
    std::span<const std::byte> value;
    if (host_input != host_inputs.end() && *host_input == i) {
      value = inputs[*host_input++].value;
    }
    *next++ = std::ssize(value);
    if (!value.empty()) std::memcpy(next, value.data(), value.size());
    next += WordsFor(value.size());
  }
  return key;
}

std::vector<model::PlanInput> InputsOf(PlanKeyView key) {
  std::vector<model::PlanInput> inputs;
  for (const int64_t* next = key.begin(); next != key.end();) {
    const int64_t* const dims = next + 1;
    next = dims + *next;
    const auto bytes = static_cast<size_t>(*next);
    inputs.push_back({Dims(dims, next),
                      {reinterpret_cast<const std::byte*>(next + 1), bytes}});
    next += 1 + WordsFor(bytes);
  }
  return inputs;
}

}  // namespace graphlease::executor
