#include "src/core/recorder/binding_table.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"
#include "src/core/graph/binding_checks.h"
#include "src/core/recorder/copy_kernel.h"

namespace graphlease::internal {

absl::Status BindingTable::CheckHandle(const Binding& handle) const {
  if (handle.bytes == Binding::kInvalidSize) {
    return absl::InvalidArgumentError(
        "a binding's slice is out of range, or its size overflows");
  }
  if (handle.slot != Binding::kUnbound &&
      (static_cast<size_t>(handle.slot) >= uses_.size() ||
       handle.offset + handle.bytes > values_[handle.slot].bytes)) {
    return absl::InvalidArgumentError(
        "a binding was kept from another call. Pass it as an argument");
  }
  return absl::OkStatus();
}

absl::StatusOr<Binding::Value> BindingTable::Use(const Binding& handle,
                                                 size_t index,
                                                 BoundParameters& bound) {
  GL_RETURN_IF_ERROR(CheckHandle(handle));
  if (handle.slot == Binding::kUnbound)
    return ParameterValue(handle, handle.offset);
  BindingUse& use = uses_[handle.slot];
  if (use.staged != nullptr && handle.kind != BindingKind::kScalar) {
    Binding twin;
    twin.set_address(use.staged);
    return ParameterValue(twin, handle.offset);
  }
  use.direct = true;
  bound.push_back({index, handle.slot, handle.offset});
  return ParameterValue(values_[handle.slot], handle.offset);
}

bool BindingTable::IsAligned(const Binding& handle, size_t bytes) {
  if (bytes == 0 || !CheckHandle(handle).ok()) return false;
  const auto divides = [bytes](const std::byte* address) {
    return reinterpret_cast<uintptr_t>(address) % bytes == 0;
  };
  if (handle.slot == Binding::kUnbound) {
    return divides(handle.address() + handle.offset);
  }
  // A yes must hold for the buffer and for a staged copy alike.
  if (ScratchCursor::kAlignment % bytes != 0 || handle.offset % bytes != 0 ||
      !divides(values_[handle.slot].address())) {
    return false;
  }
  size_t& alignment = uses_[handle.slot].alignment;
  alignment = std::max(alignment, bytes);
  return true;
}

bool BindingTable::NeedsTwin(const Binding& handle) const {
  return handle.slot != Binding::kUnbound && CheckHandle(handle).ok() &&
         uses_[handle.slot].staged == nullptr;
}

absl::StatusOr<void*> BindingTable::Stage(const Binding& handle,
                                          cudaStream_t stream) {
  GL_RETURN_IF_ERROR(CheckHandle(handle));
  if (handle.slot == Binding::kUnbound) {
    if (handle.kind != BindingKind::kScalar)
      return handle.address() + handle.offset;
    GL_ASSIGN_OR_RETURN(std::byte* const copy,
                        scratch_.Take(1, sizeof(handle.value)));
    GL_RETURN_IF_ERROR(Fill(handle, copy, stream));
    return copy;
  }
  BindingUse& use = uses_[handle.slot];
  if (use.staged == nullptr) {
    const Binding& binding = values_[handle.slot];
    GL_RETURN_IF_ERROR(overlaps_.Check(handle.slot));
    GL_RETURN_IF_ERROR(ChooseCopy(binding));
    GL_ASSIGN_OR_RETURN(
        std::byte* const staged,
        scratch_.Take(std::max(binding.bytes, sizeof(binding.value)), 1));
    // A kernel may have written an Out already.
    if (binding.kind != BindingKind::kOut || use.direct) {
      GL_RETURN_IF_ERROR(Fill(binding, staged, stream));
    }
    use.staged = staged;
  }
  return use.staged + handle.offset;
}

absl::Status BindingTable::ChooseCopy(const Binding& binding) {
  if (!HasMemory(binding)) return absl::OkStatus();
  cuda::Reach& reach = uses_[binding.slot].reach;
  GL_ASSIGN_OR_RETURN(reach, cuda::ReachOf(binding.address(), binding.bytes));
  if (reach != cuda::Reach::kNowhere) return absl::OkStatus();
  if (IfRecording(writer_) != nullptr)
    return writer_->NoteBroken(WhyOutOfReach(binding));
  return is_guest_ ? CheckNotPageable(binding) : absl::OkStatus();
}

absl::Status BindingTable::Fill(const Binding& binding, std::byte* staged,
                                cudaStream_t stream) {
  if (binding.kind != BindingKind::kScalar) {
    return Copy(binding, staged, Direction::kToStaged, stream);
  }
  for (size_t offset = 0; offset < binding.bytes; offset += sizeof(uint32_t)) {
    const BoundWord word = {binding.slot, staged, offset};
    GL_RETURN_IF_ERROR(word.Enqueue(binding, stream));
    if (IfRecording(writer_) != nullptr && binding.slot != Binding::kUnbound) {
      GL_RETURN_IF_ERROR(writer_->AddSite(stream, word));
    }
  }
  return absl::OkStatus();
}

absl::Status BindingTable::Copy(const Binding& buffer, std::byte* staged,
                                Direction direction, cudaStream_t stream) {
  if (buffer.bytes == 0) return absl::OkStatus();
  const bool inwards = direction == Direction::kToStaged;
  void* const to = inwards ? staged : buffer.address();
  const void* const from = inwards ? buffer.address() : staged;
  const cuda::Reach reach = uses_[buffer.slot].reach;
  if (reach == cuda::Reach::kNowhere) {
    return GL_CUDA(cudaMemcpyAsync, to, from, buffer.bytes, cudaMemcpyDefault,
                   stream);
  }
  const DeviceTraits& device = launcher_.device();
  GL_ASSIGN_OR_RETURN(cudaKernel_t kernel, CopyKernel(device));
  const std::array<KernelArgument, 3> arguments = {
      {{static_cast<const void*>(&to), sizeof(to)},
       {static_cast<const void*>(&from), sizeof(from)},
       {&buffer.bytes, sizeof(buffer.bytes)}}};
  const BoundParameter bound = {
      .index = inwards ? 1U : 0U, .slot = buffer.slot, .offset = 0};
  GL_RETURN_IF_ERROR(launcher_.Launch({kernel},
                                      CopyShape(buffer.bytes, reach, device),
                                      arguments, {bound}, stream));
  if (IfRecording(writer_) != nullptr) ++writer_->recording().copy_kernels;
  return absl::OkStatus();
}

absl::Status BindingTable::CopyBack(cudaStream_t stream) {
  for (const Binding& binding : values_) {
    std::byte* const staged = uses_[binding.slot].staged;
    const bool written = binding.kind == BindingKind::kOut ||
                         binding.kind == BindingKind::kInOut;
    if (staged == nullptr || !written) continue;
    GL_RETURN_IF_ERROR(Copy(binding, staged, Direction::kFromStaged, stream));
  }
  return absl::OkStatus();
}

}  // namespace graphlease::internal
