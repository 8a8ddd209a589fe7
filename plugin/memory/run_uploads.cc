#include "plugin/memory/run_uploads.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

namespace graphlease::plugin {
namespace {

struct Upload {
  const std::byte* address = nullptr;
  size_t size = 0;
  std::array<std::byte, kMaxNotedUploadBytes> bytes = {};
};

// Without a destructor, which would keep the plugin from being unloaded.
struct Uploads {
  Upload* Find(const std::byte* address) {
    const std::span used = std::span(list).first(count);
    const auto found = std::ranges::find(used, address, &Upload::address);
    return found == used.end() ? nullptr : &*found;
  }

  bool in_run = false;
  size_t count = 0;
  std::array<Upload, 8> list;
};
thread_local Uploads uploads;

}  // namespace

void BeginRunUploads() {
  uploads.in_run = true;
  uploads.count = 0;
}

void EndRunUploads() {
  uploads.in_run = false;
  uploads.count = 0;
}

void NoteUpload(const std::byte* to, std::span<const std::byte> from) {
  if (!uploads.in_run || from.empty() || from.size() > kMaxNotedUploadBytes)
    return;
  Upload* upload = uploads.Find(to);
  if (upload == nullptr) {
    if (uploads.count == uploads.list.size()) return;
    upload = &uploads.list[uploads.count++];
  }
  upload->address = to;
  upload->size = from.size();
  std::ranges::copy(from, upload->bytes.begin());
}

bool RecallUpload(const std::byte* device_bytes, std::span<std::byte> value) {
  const Upload* const upload = uploads.Find(device_bytes);
  if (upload == nullptr || upload->size != value.size()) return false;
  std::copy_n(upload->bytes.begin(), value.size(), value.begin());
  return true;
}

}  // namespace graphlease::plugin
