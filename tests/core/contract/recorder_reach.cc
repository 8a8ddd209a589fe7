// A body, and all of src/ops, sees a Recorder and no way on from there to what
// owns memory. This file fails to compile when that line is crossed.

#include <type_traits>

#include "graphlease/recorder.h"
#include "src/core/recorder/library_support.h"

namespace graphlease {

// Each clashes with a class of that name, even one that is only declared.
enum class Arena;
enum class LeaseToken;
enum class Session;
enum class StreamLease;

namespace internal {

enum class GraphCache;
enum class Lease;
enum class MappedRange;
enum class ScratchArena;
enum class SessionState;
enum class StreamRecord;

template <typename T>
concept IsDefined = requires { sizeof(T); };

// All that a Recorder holds is a pointer to something opaque.
static_assert(sizeof(Recorder) == sizeof(RecorderState*) &&
              !IsDefined<RecorderState>);
// Only a session makes one, and a body cannot keep it.
static_assert(!std::is_constructible_v<Recorder, RecorderState*>);
static_assert(!std::is_default_constructible_v<Recorder>);
static_assert(!std::is_move_constructible_v<Recorder>);

}  // namespace internal
}  // namespace graphlease
