#include "src/kernels/launch/candidate.h"

#include <string>
#include <string_view>

namespace graphlease::kernels {

void AddReason(std::string_view reason, std::string& reasons) {
  if (reasons.find(reason) != std::string::npos) return;
  if (!reasons.empty()) reasons += "; ";
  reasons += reason;
}

}  // namespace graphlease::kernels
