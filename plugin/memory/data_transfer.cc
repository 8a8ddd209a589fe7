#include "plugin/memory/data_transfer.h"

#include <cstddef>
#include <utility>

#include "absl/strings/str_cat.h"
#include "plugin/graph/tensor.h"
#include "plugin/memory/run_uploads.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {
namespace {

bool IsOnHost(const OrtMemoryDevice* memory) {
  return EpApi().MemoryDevice_GetDeviceType(memory) ==
             OrtMemoryInfoDeviceType_CPU ||
         EpApi().MemoryDevice_GetMemoryType(memory) ==
             OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

class DataTransfer : public OrtDataTransferImpl {
 public:
  explicit DataTransfer(std::vector<std::shared_ptr<Device>> devices)
      : OrtDataTransferImpl{}, devices_(std::move(devices)) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtDataTransferImpl* self) noexcept {
      delete static_cast<DataTransfer*>(self);
    };
    CanCopy = [](const OrtDataTransferImpl* self, const OrtMemoryDevice* from,
                 const OrtMemoryDevice* to) noexcept {
      return static_cast<const DataTransfer*>(self)->Copier(from, to) !=
             nullptr;
    };
    CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from,
                     OrtValue** to, OrtSyncStream** streams,
                     size_t count) noexcept {
      return Guard([&] {
        for (size_t i = 0; i < count; ++i) {
          GL_RETURN_IF_ERROR(static_cast<DataTransfer*>(self)->Copy(
              from[i], to[i], streams == nullptr ? nullptr : streams[i]));
        }
        return absl::OkStatus();
      });
    };
  }

 private:
  Device* Holder(const OrtMemoryDevice* memory) const {
    for (const std::shared_ptr<Device>& device : devices_) {
      if (device->Holds(memory)) return device.get();
    }
    return nullptr;
  }

  // The device that makes such a copy, or null if none can.
  Device* Copier(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const {
    if (IsOnHost(from)) return Holder(to);
    if (IsOnHost(to)) return Holder(from);
    return Holder(from) == nullptr ? nullptr : Holder(to);
  }

  absl::Status Copy(const OrtValue* from, OrtValue* to,
                    OrtSyncStream* stream) const {
    const OrtMemoryDevice* from_memory = EpApi().Value_GetMemoryDevice(from);
    Device* copier = Copier(from_memory, EpApi().Value_GetMemoryDevice(to));
    if (copier == nullptr) {
      return absl::InvalidArgumentError(
          "a tensor to copy is on a device of another provider");
    }
    void* handle =
        stream == nullptr ? nullptr : Api().SyncStream_GetHandle(stream);
    Device* source = Holder(from_memory);
    if (source != nullptr && source != copier) {
      // The stream may be either GPU's, so this rare copy does without it.
      GL_ASSIGN_OR_RETURN(const TensorBytes bytes, BytesOf(from));
      GL_RETURN_IF_ERROR(source->uses().WaitUntilIdle(bytes.data));
      for (Device* device : {source, copier}) {
        if (const auto leased = device->streams().Find(handle)) {
          GL_RETURN_IF_ERROR(leased->timeline()->Wait());
        }
      }
      handle = nullptr;
    }
    return CopyTensor(*copier, from, to, handle);
  }

  const std::vector<std::shared_ptr<Device>> devices_;
};

}  // namespace

absl::Status CopyTensor(Device& device, const OrtValue* from, OrtValue* to,
                        void* stream_handle) {
  GL_ASSIGN_OR_RETURN(const TensorBytes source, BytesOf(from));
  GL_ASSIGN_OR_RETURN(const TensorBytes destination, BytesOf(to));
  if (source.size != destination.size) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot copy a tensor of ", source.size,
                     " bytes into one of ", destination.size));
  }
  std::shared_ptr<LeasedStream> stream = device.streams().Find(stream_handle);
  if (stream == nullptr && stream_handle != nullptr) {
    // Another provider's stream, leased for this one copy.
    GL_ASSIGN_OR_RETURN(stream, device.streams().Join(
                                    static_cast<cudaStream_t>(stream_handle)));
  }
  if (source.size <= kMaxNotedUploadBytes &&
      EpApi().MemoryDevice_GetDeviceType(EpApi().Value_GetMemoryDevice(from)) ==
          OrtMemoryInfoDeviceType_CPU)
    NoteUpload(destination.data, {source.data, source.size});
  return device.Copy(destination.data, source.data, source.size, stream.get());
}

OrtDataTransferImpl* NewDataTransfer(
    std::vector<std::shared_ptr<Device>> devices) {
  return new DataTransfer(std::move(devices));
}

}  // namespace graphlease::plugin
