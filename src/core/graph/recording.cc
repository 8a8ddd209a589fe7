#include "src/core/graph/recording.h"

#include <algorithm>

#include "src/base/status_macros.h"

namespace graphlease::internal {

std::vector<cudaGraph_t> Segment::graphs() const {
  std::vector<cudaGraph_t> all = {graph.get()};
  all.insert(all.end(), conditional_bodies.begin(), conditional_bodies.end());
  return all;
}

bool Recording::AssumesSameAlignments(const Recording& other) const {
  return std::ranges::equal(binding_uses, other.binding_uses, {},
                            &BindingUse::alignment, &BindingUse::alignment);
}

absl::Status Recording::SurveyNodes() {
  for (const Segment& segment : segments) {
    if (segment.is_known()) continue;
    for (cudaGraph_t graph : segment.graphs()) {
      GL_RETURN_IF_ERROR(survey.Add(graph));
    }
  }
  return absl::OkStatus();
}

}  // namespace graphlease::internal
