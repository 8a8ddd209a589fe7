// Queued work, and running it on demand. A function that may wait lets other
// threads in, so references into the machine do not survive it.

#ifndef GRAPHLEASE_TESTS_CORE_SIM_MACHINE_QUEUE_H_
#define GRAPHLEASE_TESTS_CORE_SIM_MACHINE_QUEUE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "tests/core/sim/machine/machine.h"

namespace graphlease::sim {

Position TailOf(const std::shared_ptr<Stream>& stream);

// Queues `work`, also after what the legacy stream's rules put before it.
// Returns the position at its end.
Position Enqueue(const std::shared_ptr<Stream>& stream, Work work);

// Queues the action that `make` gives, or adds it to the stream's capture. If
// `make` fails, so does that capture. May wait.
void Submit(const std::shared_ptr<Stream>& stream,
            absl::FunctionRef<Action()> make);

// Waits while the stream's queue is as long as it can be.
void WaitForRoom(const std::shared_ptr<Stream>& stream);

// Runs what it can of the work up to `position`, and says if all has finished.
bool Advance(const Position& position);

// These fail the current call if the context dies.
void WaitFor(Position position);
void WaitForContext(const std::shared_ptr<Context>& context);
// Fails with cudaErrorNotReady. Repeated polling counts as waiting.
void Poll(const Position& position, int& polls);

// The name of some unfinished work that uses an address in [begin, end).
std::optional<std::string> PendingUserOf(uintptr_t begin, uintptr_t end);

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_MACHINE_QUEUE_H_
