// Arguments whose address or value may change without a new recording.
//
//   absl::Status Scale(Recorder&, In<float> x, Out<float> y, Scalar<float> a);
//   session.Run(0, Scale, In(x, n), Out(y, n), Scalar(2.0f));
//
// The body cannot read the address or the value. It passes the handle to
// Recorder::Launch(), or asks Recorder::Stage() for a copy at a fixed address.
// A new element count does need a new recording. A std::vector or std::array of
// handles binds each of them. A handle made inside a body acts as a plain
// pointer or value.
//
// Handles are plain values that own nothing: a buffer must stay valid until the
// work of the call has finished. Any thread may copy one. Do not keep a body's
// handle after it returns.

#ifndef GRAPHLEASE_BINDINGS_H_
#define GRAPHLEASE_BINDINGS_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "graphlease/internal/binding.h"

namespace graphlease {

// A buffer that the body reads and writes.
template <typename T>
class InOut : public internal::BufferHandle<InOut, T> {
 public:
  InOut() : InOut(nullptr, 0) {}
  InOut(T* data, size_t count)
      : InOut::BufferHandle(internal::BindingKind::kInOut, data, count) {}
};

// A buffer that the body writes. If it stages the buffer, it must write all of
// it.
template <typename T>
class Out : public internal::BufferHandle<Out, T> {
 public:
  Out() : Out(nullptr, 0) {}
  Out(T* data, size_t count)
      : Out::BufferHandle(internal::BindingKind::kOut, data, count) {}
  // NOLINTNEXTLINE(google-explicit-constructor): only narrows access.
  Out(const InOut<T>& other)
      : Out::BufferHandle(internal::BindingKind::kInOut, other) {}
};

// A buffer that the body reads.
template <typename T>
class In : public internal::BufferHandle<In, const T> {
 public:
  In() : In(nullptr, 0) {}
  In(const T* data, size_t count)
      : In::BufferHandle(internal::BindingKind::kIn, data, count) {}
  // NOLINTNEXTLINE(google-explicit-constructor): only narrows access.
  In(const InOut<T>& other)
      : In::BufferHandle(internal::BindingKind::kIn, other) {}
  // NOLINTNEXTLINE(google-explicit-constructor): reads back what was written.
  In(const Out<T>& other)
      : In::BufferHandle(internal::BindingKind::kIn, other) {}
};

// A kernel parameter of up to 16 bytes.
template <typename T>
class Scalar : public internal::BindingHandle {
  static_assert(std::is_trivially_copyable_v<T> &&
                    sizeof(T) <= sizeof(internal::Binding::Value),
                "a Scalar holds a trivially copyable value of up to 16 bytes");

 public:
  using Value = T;

  explicit Scalar(T value = {}) {
    std::memcpy(binding_.value.data(), static_cast<const void*>(&value),
                sizeof(T));
    binding_.bytes = sizeof(T);
    binding_.kind = internal::BindingKind::kScalar;
  }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_BINDINGS_H_
