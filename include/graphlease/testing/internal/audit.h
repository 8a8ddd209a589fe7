// The part of the listener that needs no GoogleTest. Not public.

#ifndef GRAPHLEASE_TESTING_INTERNAL_AUDIT_H_
#define GRAPHLEASE_TESTING_INTERNAL_AUDIT_H_

#include <string>
#include <vector>

#include "graphlease/internal/export.h"
#include "graphlease/violation.h"

namespace graphlease::internal {

// Audits nest as environments, suites and tests do. The outermost decides about
// the watch.
GRAPHLEASE_EXPORT void BeginAudit(bool watch);

// One message for each violation, and for each lease, session or arena left
// open, since the matching BeginAudit(). No outer audit repeats them.
GRAPHLEASE_EXPORT std::vector<std::string> EndAudit();

// Takes the violations out of the innermost audit.
GRAPHLEASE_EXPORT std::vector<Violation> TakeAuditedViolations();

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_TESTING_INTERNAL_AUDIT_H_
