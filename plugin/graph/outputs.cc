#include "plugin/graph/outputs.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "plugin/graph/tensor.h"
#include "src/base/status_macros.h"

namespace graphlease::plugin {

// The allocator keeps a block from others until the work on it is over.
Outputs::~Outputs() {
  for (void* const memory : temporaries_)
    FromOrt(Api().AllocatorFree(allocator_, memory)).IgnoreError();
  if (allocator_ != nullptr) Api().ReleaseAllocator(allocator_);
}

absl::Status Outputs::Allocate(std::vector<std::span<std::byte>>& outputs) {
  outputs.clear();
  for (int i = 0; i < std::ssize(plan_.outputs); ++i) {
    const bool is_known = i + sized_.size() < plan_.outputs.size() &&
                          !std::ranges::binary_search(sized_, i);
    GL_ASSIGN_OR_RETURN(outputs.emplace_back(),
                        is_known ? OfNode(i, plan_.outputs[i].dims)
                                 : Temporary(plan_.outputs[i]));
  }
  return absl::OkStatus();
}

absl::Status Outputs::Deliver(std::span<const std::span<std::byte>> outputs,
                              const StreamSession& stream) {
  for (size_t i = 0; i < sized_.size(); ++i) {
    const std::shared_ptr<LeasedStream> leased = stream.stream();
    const std::span<std::byte> shape = outputs.last(sized_.size())[i];
    Dims dims(shape.size() / sizeof(int64_t));
    GL_RETURN_IF_ERROR(
        device_.Copy(dims.data(), shape.data(), shape.size(), leased.get()));
    GL_RETURN_IF_ERROR(stream.timeline().Wait());
    GL_ASSIGN_OR_RETURN(const std::span<std::byte> to, OfNode(sized_[i], dims));
    GL_RETURN_IF_ERROR(device_.Copy(to.data(), outputs[sized_[i]].data(),
                                    to.size(), leased.get()));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::span<std::byte>> Outputs::OfNode(size_t index,
                                                     const Dims& dims) const {
  OrtValue* output = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().KernelContext_GetOutput(
      context_, index, dims.data(), dims.size(), &output)));
  GL_ASSIGN_OR_RETURN(const TensorBytes bytes,
                      BytesOf(output, plan_.outputs[index].type, dims));
  return std::span(bytes.data, bytes.size);
}

absl::StatusOr<std::span<std::byte>> Outputs::Temporary(
    const model::TensorType& tensor) {
  const size_t bytes = ElementCount(tensor.dims) * SizeOf(tensor.type);
  if (bytes == 0) return std::span<std::byte>();
  if (allocator_ == nullptr) {
    GL_RETURN_IF_ERROR(FromOrt(Api().KernelContext_GetAllocator(
        context_, device_.memory_info(), &allocator_)));
  }
  void*& memory = temporaries_.emplace_back();
  GL_RETURN_IF_ERROR(FromOrt(Api().AllocatorAlloc(allocator_, bytes, &memory)));
  if (memory == nullptr) {
    return absl::ResourceExhaustedError(
        absl::StrCat("there is no room for a result of up to ", bytes,
                     " bytes, for the reason in the log"));
  }
  return std::span(static_cast<std::byte*>(memory), bytes);
}

}  // namespace graphlease::plugin
