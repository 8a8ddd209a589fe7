#include "plugin/streams/sync_stream.h"

#include <utility>

namespace graphlease::plugin {
namespace {

// ONNX Runtime makes notifications for every run, so they hold no CUDA event:
// the timeline already knows all that was queued before Activate.
class Notification : public OrtSyncNotificationImpl {
 public:
  explicit Notification(const LeasedStream& stream)
      : OrtSyncNotificationImpl{},
        handle_(stream.handle()),
        timeline_(stream.timeline()) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtSyncNotificationImpl* self) noexcept {
      delete static_cast<Notification*>(self);
    };
    Activate = [](OrtSyncNotificationImpl*) noexcept -> OrtStatus* {
      return nullptr;
    };
    WaitOnHost = [](OrtSyncNotificationImpl* self) noexcept {
      return static_cast<Notification*>(self)->WaitFrom(nullptr);
    };
    WaitOnDevice = [](OrtSyncNotificationImpl* self,
                      OrtSyncStream* consumer) noexcept {
      return static_cast<Notification*>(self)->WaitFrom(consumer);
    };
  }

 private:
  OrtStatus* WaitFrom(OrtSyncStream* consumer) const noexcept {
    // A stream is ordered after itself. Any other is another provider's.
    if (consumer != nullptr &&
        Api().SyncStream_GetHandle(consumer) == handle_) {
      return nullptr;
    }
    return Guard([&] { return timeline_->Wait(); });
  }

  const cudaStream_t handle_;
  const std::shared_ptr<Timeline> timeline_;
};

class SyncStream : public OrtSyncStreamImpl {
 public:
  explicit SyncStream(std::shared_ptr<LeasedStream> stream)
      : OrtSyncStreamImpl{}, stream_(std::move(stream)) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtSyncStreamImpl* self) noexcept {
      delete static_cast<SyncStream*>(self);
    };
    GetHandle = [](OrtSyncStreamImpl* self) noexcept -> void* {
      return StreamOf(self).handle();
    };
    CreateNotification = [](OrtSyncStreamImpl* self,
                            OrtSyncNotificationImpl** result) noexcept {
      return Guard([&] {
        *result = new Notification(StreamOf(self));
        return absl::OkStatus();
      });
    };
    Flush = [](OrtSyncStreamImpl* self) noexcept {
      return Guard([&] { return StreamOf(self).timeline()->Wait(); });
    };
    OnSessionRunEnd = [](OrtSyncStreamImpl*) noexcept -> OrtStatus* {
      return nullptr;
    };
  }

 private:
  static LeasedStream& StreamOf(OrtSyncStreamImpl* self) {
    return *static_cast<SyncStream*>(self)->stream_;
  }

  const std::shared_ptr<LeasedStream> stream_;
};

}  // namespace

OrtSyncStreamImpl* NewSyncStream(std::shared_ptr<LeasedStream> stream) {
  return new SyncStream(std::move(stream));
}

}  // namespace graphlease::plugin
