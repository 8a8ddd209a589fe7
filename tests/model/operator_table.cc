// Prints docs/operators.md.

#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/model/operators/table.h"

namespace graphlease::model {
namespace {

constexpr std::string_view kPreface = R"(# Operators

The operators that [the ONNX Runtime plugin](onnxruntime.md) runs on the GPU. This page is generated
from the operator table, and a test fails when it is stale. To regenerate it:

```sh
./dev build operator_table && build/release/bin/operator_table > docs/operators.md
```

- **Types** are those of the first input. The numbers are f16, bf16, f32, f64 and the integers of 8
  to 64 bits; *all* adds bool. A node with a tensor of any other type, such as string, float8 or
  int4, or with more than 8 dimensions, is left to the next provider. Only `DequantizeLinear` and
  `GatherBlockQuantized` take int4 and uint4, as constants.
- **Host inputs**, counted from 0, are read while planning. They may be constants, shapes, graph
  inputs, or computed from those by operators marked *Also on host*. A node whose host input comes
  from any other operator starts [a new subgraph](shapes.md#shapes-that-depend-on-data).
- So is a node with an attribute that is not listed, or with what is named under **Declines**. The
  session's report gives each reason.
- `If`, `Loop` and `Scan` are described under [Control flow](models.md#control-flow).
- ONNX Runtime expands an operator that is defined as a function, and has no CPU kernel, into its
  body. That runs here too if the operators of the body do.
)";

const char* Describe(TypeClass types) {
  switch (types) {
    case TypeClass::kAny:
      break;
    case TypeClass::kBool:
      return "bool";
    case TypeClass::kInteger:
      return "integers";
    case TypeClass::kNumber:
      return "numbers";
    case TypeClass::kFloat:
      return "floats";
    case TypeClass::kComputeFloat:
      return "f16, bf16, f32";
  }
  return "all";
}

std::string Row(const Operator& entry) {
  std::vector<std::string> attributes;
  attributes.reserve(entry.attributes.size());
  for (const AttributeSpec& attribute : entry.attributes)
    attributes.emplace_back(attribute.name);
  std::string opsets = absl::StrCat(entry.first_opset);
  if (entry.domain.empty()) absl::StrAppend(&opsets, " to ", entry.last_opset);
  return absl::StrCat("| `", std::string(entry.name), "` | ", opsets, " | ",
                      Describe(entry.types), " | ",
                      absl::StrJoin(attributes, ", "), " | ",
                      absl::StrJoin(entry.host_inputs, ", "), " | ",
                      entry.runs_on_host ? "yes" : "", " | ",
                      std::string(entry.declines), " |\n");
}

void PrintPage() {
  std::cout << kPreface;
  std::string_view domain = "none yet";
  for (const Operator& entry : AllOperators()) {
    // Its entry is for the form that the plugin gives it.
    if (entry.name == "If" || entry.name == "Loop") continue;
    if (entry.domain != domain) {
      domain = entry.domain;
      std::cout
          << "\n## " << (domain.empty() ? "ai.onnx" : domain)
          << "\n\n| Operator | Opsets | Types | Attributes | Host inputs | "
             "Also on host | Declines |\n|---|---|---|---|---|---|---|\n";
    }
    std::cout << Row(entry);
  }
}

}  // namespace
}  // namespace graphlease::model

int main() { graphlease::model::PrintPage(); }
