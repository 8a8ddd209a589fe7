#include "src/core/session/recording_hooks.h"

#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"

namespace graphlease::internal {
namespace {

constinit std::atomic<uint64_t> last_recording = 0;

template <typename Hook, typename... Args>
absl::Status CallHook(const char* name, const Hook& hook, Args... args) {
  return About(name, NoThrow([&] {
                 if (hook) hook(args...);
                 return absl::OkStatus();
               }));
}

}  // namespace

HookCaller::HookCaller(const StreamRecord& record, RecordingHooks hooks)
    : record_(record), hooks_(std::move(hooks)) {}

HookCaller::~HookCaller() {
  Report(behind_event_);
  Report(dropped_);
}

absl::StatusOr<HookCaller::Life> HookCaller::Begin(cudaStream_t stream,
                                                   Life earlier) {
  if (!hooks_.on_begin && !hooks_.on_end && !hooks_.on_graph_end)
    return nullptr;
  if (earlier != nullptr) {
    GL_RETURN_IF_ERROR(CallHook("on_begin", hooks_.on_begin, *earlier, stream));
    return earlier;
  }
  if (event_.get() == nullptr) {
    GL_ASSIGN_OR_RETURN(event_, cuda::CreateEvent(record_.context));
  }
  std::list<uint64_t> id = {++last_recording};
  const auto place = id.begin();
  const auto has_begun = std::make_shared<bool>(false);
  Life life(&*place, [this, place, has_begun](const uint64_t*) {
    if (*has_begun) dropped_.splice(dropped_.end(), live_, place);
  });
  GL_RETURN_IF_ERROR(CallHook("on_begin", hooks_.on_begin, *life, stream));
  live_.splice(live_.end(), id);
  *has_begun = true;
  return life;
}

absl::Status HookCaller::End(const Life& life) {
  return life == nullptr ? absl::OkStatus()
                         : CallHook("on_end", hooks_.on_end, *life);
}

void HookCaller::ReportEndedGraphs() {
  if (dropped_.empty() && behind_event_.empty()) return;
  const cuda::CaptureModeScope relaxed;
  if (behind_event_.empty()) {
    if (!GL_CUDA(cudaEventRecord, event_.get(), record_.stream).ok()) return;
    behind_event_.swap(dropped_);
  }
  if (GL_CUDA(cudaEventQuery, event_.get()).ok()) Report(behind_event_);
}

void HookCaller::Report(std::list<uint64_t>& recordings) {
  for (; !recordings.empty(); recordings.pop_front()) {
    NoThrow([&] {
      const absl::Status status =
          CallHook("on_graph_end", hooks_.on_graph_end, recordings.front());
      if (!status.ok()) Warn(std::string(status.message()));
      return absl::OkStatus();
    }).IgnoreError();
  }
}

}  // namespace graphlease::internal
