#include "src/kernels/launch/frame.h"

#include <cstddef>
#include <optional>

#include "graphlease/internal/binding.h"
#include "src/base/status_macros.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {

void Frame::Reserve(size_t buffers) {
  buffers_.reserve(buffers);
  handles_.reserve(buffers);
}

BufferId Frame::AddInput(const In<std::byte>& buffer) {
  return Add({buffer}, {});
}

BufferId Frame::AddConstant(const In<std::byte>& buffer) {
  return Add({buffer}, {.is_constant = true});
}

BufferId Frame::AddOutput(const Out<std::byte>& buffer) {
  return Add({buffer, buffer}, {.is_writable = true});
}

BufferId Frame::Add(const Handles& handles, BufferFacts facts) {
  facts.bytes = handles.read.size();
  facts.is_bound = internal::BindingAccess::Of(handles.read).slot !=
                   internal::Binding::kUnbound;
  buffers_.push_back(facts);
  handles_.push_back(handles);
  return static_cast<BufferId>(handles_.size() - 1);
}

absl::StatusOr<View> Frame::Scratch(DataType type, const Dims& dims) {
  const size_t bytes = ElementCount(dims) * SizeOf(type);
  GL_ASSIGN_OR_RETURN(std::byte* const memory,
                      recorder_.Scratch<std::byte>(bytes));
  return DenseView(AddOutput({memory, bytes}), type, dims);
}

absl::StatusOr<const void*> Frame::Stage(
    const std::optional<View>& view) const {
  if (!view.has_value()) return nullptr;
  GL_ASSIGN_OR_RETURN(const std::byte* const buffer,
                      recorder_.Stage(Read(*view)));
  return buffer + ByteOffset(*view);
}

absl::StatusOr<View> Frame::FixedOutput(const View& out) {
  if (!IsBound(out)) return out;
  return Scratch(out.type, out.dims);
}

absl::StatusOr<std::byte*> Frame::AddressOf(const View& fixed) const {
  GL_ASSIGN_OR_RETURN(std::byte* const buffer, recorder_.Stage(Write(fixed)));
  return buffer + ByteOffset(fixed);
}

bool Frame::IsAligned(const View& view, int bytes) const {
  return recorder_.IsAligned(handles_[view.buffer].read, bytes);
}

}  // namespace graphlease::kernels
