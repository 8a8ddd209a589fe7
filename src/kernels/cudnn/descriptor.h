// Owns one of cuDNN's descriptors.

#ifndef GRAPHLEASE_SRC_KERNELS_CUDNN_DESCRIPTOR_H_
#define GRAPHLEASE_SRC_KERNELS_CUDNN_DESCRIPTOR_H_

#include <cstdint>
#include <memory>
#include <span>

#include "src/kernels/cudnn/abi.h"

namespace graphlease::kernels::cudnn {

// It remembers the first of its calls that failed and skips the rest, so that
// only the last descriptor of a series needs checking: cuDNN refuses to build
// on one that is not finalized.
class Descriptor {
 public:
  Descriptor(const Api& api, Kind kind)
      : api_(&api), descriptor_(nullptr, api.destroy_descriptor) {
    void* descriptor = nullptr;
    status_ = api.create_descriptor(kind, &descriptor);
    descriptor_.reset(descriptor);
  }

  // cuDNN's status.
  int status() const { return status_; }
  void* get() const { return descriptor_.get(); }
  // Forgoes destroying it.
  void Abandon() { static_cast<void>(descriptor_.release()); }

  template <typename T>
  Descriptor& SetAll(Attribute attribute, Type type,
                     std::span<const T> values) {
    if (status_ == 0) {
      status_ = api_->set_attribute(get(), attribute, type, std::ssize(values),
                                    static_cast<const void*>(values.data()));
    }
    return *this;
  }
  template <typename T>
  Descriptor& Set(Attribute attribute, Type type, T value) {
    return SetAll<T>(attribute, type, {&value, 1});
  }
  Descriptor& Set(Attribute attribute, std::span<const int64_t> values) {
    return SetAll(attribute, Type::kInt64, values);
  }
  Descriptor& Set(Attribute attribute, const Descriptor& other) {
    if (status_ == 0) status_ = other.status_;
    return Set(attribute, Type::kDescriptor, other.get());
  }

  void Finalize() {
    if (status_ == 0) status_ = api_->finalize(get());
  }

  // Returns the part of `room` that it filled, which is empty after a failure.
  template <typename T>
  std::span<T> Get(Attribute attribute, Type type, std::span<T> room) {
    int64_t count = 0;
    if (status_ == 0) {
      status_ = api_->get_attribute(get(), attribute, type, std::ssize(room),
                                    &count, static_cast<void*>(room.data()));
    }
    if (status_ != 0) return {};
    return count < std::ssize(room) ? room.first(count) : room;
  }

 private:
  const Api* api_;
  std::unique_ptr<void, int (*)(void*)> descriptor_;
  int status_;
};

}  // namespace graphlease::kernels::cudnn

#endif  // GRAPHLEASE_SRC_KERNELS_CUDNN_DESCRIPTOR_H_
