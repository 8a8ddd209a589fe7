#include "src/session/body_run.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/cuda/errors.h"
#include "src/session/binding_checks.h"
#include "src/session/lane.h"

namespace graphlease::internal {
namespace {

// What cuBLAS and cuDNN ask of a workspace.
constexpr size_t kScratchAlignment = 256;

}  // namespace

BodyRun::BodyRun(const Setting& setting)
    : setting_(setting), uses_(setting.bindings.size()) {}

absl::Status BodyRun::Invoke(const Call& call, cudaStream_t stream) {
  const cudaError_t error_before = call.last_error().peek();
  absl::Status status = NoThrow([&] {
    Lane lane(*this, 0, stream);
    GL_RETURN_IF_ERROR(call.Invoke(lane.recorder()));
    GL_RETURN_IF_ERROR(failure_);
    return CopyBack(stream);
  });
  status.Update(
      NoThrow([&] { return CheckLastError(call.last_error(), error_before); }));
  if (status.ok() && setting_.writer != nullptr) {
    setting_.writer->recording().binding_uses = std::move(uses_);
    setting_.writer->recording().scratch_bytes = scratch_bytes_;
  }
  return status;
}

// A <<<...>>> launch that fails says so only here. Unseen, it would leave a
// graph that lacks the kernel.
absl::Status BodyRun::CheckLastError(const LastError& last_error,
                                     cudaError_t before) {
  const cudaError_t error = last_error.peek();
  if (error == before || error == cudaSuccess) return absl::OkStatus();
  last_error.take();
  if (error == cudaErrorNotReady) return absl::OkStatus();
  absl::Status status = cuda::ToStatus(error, "a CUDA call in the body");
  if (setting_.writer != nullptr && cuda::IsCaptureError(error)) {
    return setting_.writer->NoteBroken(std::move(status));
  }
  return status;
}

absl::StatusOr<std::byte*> BodyRun::Scratch(size_t count,
                                            size_t element_bytes) {
  constexpr size_t kMaxBytes = std::numeric_limits<std::ptrdiff_t>::max();
  if (count > kMaxBytes / element_bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the size of ", count, " elements of ", element_bytes,
                     " bytes overflows. Is the count negative?"));
  }
  const size_t bytes = count * element_bytes;
  const size_t offset = (scratch_bytes_ + kScratchAlignment - 1) /
                        kScratchAlignment * kScratchAlignment;
  GL_ASSIGN_OR_RETURN(std::byte* const memory,
                      setting_.scratch.Provide(offset, bytes));
  scratch_bytes_ = offset + bytes;
  return memory;
}

absl::Status BodyRun::CheckHandle(const Binding& handle) const {
  if (handle.bytes == Binding::kInvalidSize) {
    return absl::InvalidArgumentError(
        "a binding's slice is out of range, or its size overflows");
  }
  if (handle.slot != Binding::kUnbound &&
      (static_cast<size_t>(handle.slot) >= uses_.size() ||
       handle.offset + handle.bytes > setting_.bindings[handle.slot].bytes)) {
    return absl::InvalidArgumentError(
        "a binding was kept from another call. Pass it as an argument");
  }
  return absl::OkStatus();
}

absl::Status BodyRun::AddParameter(const Binding& handle, size_t size,
                                   BoundKernel& kernel) {
  GL_RETURN_IF_ERROR(CheckHandle(handle));
  const auto add = [&](const Binding& source) {
    return kernel.launch.AddParameter(
        ParameterValue(source, handle.offset).data(), size);
  };
  if (handle.slot == Binding::kUnbound) {
    add(handle);
    return absl::OkStatus();
  }
  BindingUse& use = uses_[handle.slot];
  if (use.staged != nullptr && handle.kind != BindingKind::kScalar) {
    Binding twin;
    twin.set_address(use.staged);
    add(twin);
    return absl::OkStatus();
  }
  use.direct = true;
  kernel.parameters.push_back(
      {add(setting_.bindings[handle.slot]), handle.slot, handle.offset});
  return absl::OkStatus();
}

absl::StatusOr<void*> BodyRun::Stage(const Binding& handle,
                                     cudaStream_t stream) {
  GL_RETURN_IF_ERROR(CheckHandle(handle));
  const bool is_scalar = handle.kind == BindingKind::kScalar;
  if (handle.slot == Binding::kUnbound) {
    if (!is_scalar) return handle.address() + handle.offset;
    GL_ASSIGN_OR_RETURN(std::byte* const copy,
                        Scratch(1, sizeof(handle.value)));
    GL_RETURN_IF_ERROR(Fill(handle, copy, stream));
    return copy;
  }
  BindingUse& use = uses_[handle.slot];
  if (use.staged == nullptr) {
    const Binding& binding = setting_.bindings[handle.slot];
    GL_RETURN_IF_ERROR(CheckNotPageable(binding));
    GL_RETURN_IF_ERROR(CheckNoOverlap(setting_.bindings, handle.slot));
    GL_ASSIGN_OR_RETURN(
        std::byte* const staged,
        Scratch(std::max(binding.bytes, sizeof(binding.value)), 1));
    // A kernel may have written an Out already.
    if (binding.kind != BindingKind::kOut || use.direct) {
      GL_RETURN_IF_ERROR(Fill(binding, staged, stream));
    }
    use.staged = staged;
  }
  return use.staged + handle.offset;
}

absl::Status BodyRun::Fill(const Binding& binding, std::byte* staged,
                           cudaStream_t stream) {
  if (binding.kind != BindingKind::kScalar) {
    return Copy({binding.slot, staged, BoundCopy::Direction::kToStaged},
                stream);
  }
  for (size_t offset = 0; offset < binding.bytes; offset += sizeof(uint32_t)) {
    const BoundWord word = {binding.slot, staged, offset};
    GL_RETURN_IF_ERROR(word.Enqueue(binding, stream));
    if (binding.slot != Binding::kUnbound) {
      GL_RETURN_IF_ERROR(NoteSite(stream, word));
    }
  }
  return absl::OkStatus();
}

absl::Status BodyRun::Copy(const BoundCopy& copy, cudaStream_t stream) {
  const Binding& buffer = setting_.bindings[copy.slot];
  if (buffer.bytes == 0) return absl::OkStatus();
  GL_RETURN_IF_ERROR(copy.Enqueue(buffer, stream));
  return NoteSite(stream, copy);
}

absl::Status BodyRun::CopyBack(cudaStream_t stream) {
  for (const Binding& binding : setting_.bindings) {
    std::byte* const staged = uses_[binding.slot].staged;
    const bool written = binding.kind == BindingKind::kOut ||
                         binding.kind == BindingKind::kInOut;
    if (staged == nullptr || !written) continue;
    GL_RETURN_IF_ERROR(Copy(
        {binding.slot, staged, BoundCopy::Direction::kFromStaged}, stream));
  }
  return absl::OkStatus();
}

bool BodyRun::IsAligned(const Binding& handle, size_t bytes) {
  if (bytes == 0 || !CheckHandle(handle).ok()) return false;
  const auto divides = [bytes](const std::byte* address) {
    return reinterpret_cast<uintptr_t>(address) % bytes == 0;
  };
  if (handle.slot == Binding::kUnbound) {
    return divides(handle.address() + handle.offset);
  }
  // A yes must hold for the buffer and for a staged copy alike.
  if (kScratchAlignment % bytes != 0 || handle.offset % bytes != 0 ||
      !divides(setting_.bindings[handle.slot].address())) {
    return false;
  }
  size_t& alignment = uses_[handle.slot].alignment;
  alignment = std::max(alignment, bytes);
  return true;
}

absl::Status BodyRun::NoteSite(cudaStream_t stream, PatchSite::Use use) {
  if (setting_.writer == nullptr) return absl::OkStatus();
  return setting_.writer->AddSite(stream, std::move(use));
}

absl::Status BodyRun::NoteFailure(absl::Status status) {
  failure_.Update(status);
  return status;
}

LaneEquipment& BodyRun::equipment(size_t lane) {
  while (setting_.equipment.size() <= lane) {
    setting_.equipment.emplace_back(record().context);
  }
  return setting_.equipment[lane];
}

}  // namespace graphlease::internal
