// What a launcher works with: the recorder, and the memory behind each view.

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_FRAME_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_FRAME_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graphlease/bindings.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/target.h"
#include "src/tensor/view.h"

namespace graphlease::kernels {

namespace cudnn {
class PlanStore;
}  // namespace cudnn

struct KernelName {
  // In the field's terms, as "WGMMA GEMM with TMA" or "cuDNN".
  const char* name = "";
  // What the sizes add to it, as "split-K", or empty.
  const char* variant = "";
  // Empty unless this is a general, slow kernel: why no other took the step.
  std::string slow_reason;
  // A replay cannot patch a library's kernels, so its bound operands are
  // staged.
  bool is_library = false;

  std::string Title() const {
    return *variant == '\0' ? name : std::string(name) + ", " + variant;
  }
};

// Lives for one call of a body.
class Frame final : public Target {
 public:
  Frame(Recorder& recorder, const Card& card, const KernelOptions& options = {})
      : Target(card, options, {}), recorder_(recorder) {}

  Recorder& recorder() const { return recorder_; }

  // Buffers are numbered from zero as they are added. Each is a whole
  // allocation; a view that leaves it is refused.
  void Reserve(size_t buffers);
  BufferId AddInput(const In<std::byte>& buffer);
  BufferId AddConstant(const In<std::byte>& buffer);
  BufferId AddOutput(const Out<std::byte>& buffer);
  // A dense tensor in the recorder's scratch.
  absl::StatusOr<View> Scratch(DataType type, const Dims& dims);

  void MarkNarrowed(BufferId buffer) { buffers_[buffer].is_narrowed = true; }
  // For a kernel that rounds to the view's type. Null unless it is narrowed.
  int32_t* OverflowFlag(const View& view) const {
    return FactsOf(view).is_narrowed ? overflow_error() : nullptr;
  }

  // Says that an output is at the address of the input that a step updates it
  // from, which saves the step its copy.
  void MarkInPlace(BufferId output) { handles_[output].in_place = true; }
  bool IsInPlace(const View& view) const {
    return handles_[view.buffer].in_place;
  }

  // The view's whole buffer, as an argument of a kernel. Null without a view.
  In<std::byte> Read(const View& view) const {
    return handles_[view.buffer].read;
  }
  In<std::byte> Read(const std::optional<View>& view) const {
    return view.has_value() ? Read(*view) : In<std::byte>();
  }
  Out<std::byte> Write(const View& view) const {
    return handles_[view.buffer].write;
  }
  Out<std::byte> Write(const std::optional<View>& view) const {
    return view.has_value() ? Write(*view) : Out<std::byte>();
  }

  // For a library call: the view's first element, in a buffer that never moves.
  // Null without a view.
  absl::StatusOr<const void*> Stage(const std::optional<View>& view) const;
  // Where a library can write a result for `out`: there, or in dense scratch if
  // it is bound, since staging it would copy its whole buffer back.
  absl::StatusOr<View> FixedOutput(const View& out);
  // The first element of such a result.
  absl::StatusOr<std::byte*> AddressOf(const View& fixed) const;

  bool IsAligned(const View& view, int bytes) const override;

  // Gives the flag, in device or mapped host memory, where a kernel of this
  // step stores 1 for an index out of range. That may be null.
  std::function<int32_t*()> index_error = [] { return nullptr; };
  // The same for a finite value that rounding to fp16 makes infinite.
  std::function<int32_t*()> overflow_error = [] { return nullptr; };
  // Device memory that later work will read, such as the next GEMM's weights.
  // It may be prefetched into the L2 cache meanwhile.
  std::span<const std::byte> upcoming;
  // Must outlive the work and its graphs. Null keeps cuDNN out.
  cudnn::PlanStore* cudnn_plans = nullptr;
  // Scratch that a step has filled from `source`, for later steps that need the
  // same. Nothing writes a buffer after its first read, so it stays true.
  struct Derived {
    View source;
    // Tells apart what can be made of one source.
    uint64_t form;
    std::span<std::byte> memory;
  };
  std::vector<Derived> derived;
  // Set when another kernel runs than the one that was chosen.
  std::optional<KernelName> substitute;

 private:
  struct Handles {
    In<std::byte> read;
    Out<std::byte> write;
    bool in_place = false;
  };

  BufferId Add(const Handles& handles, BufferFacts facts);

  Recorder& recorder_;
  std::vector<Handles> handles_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_FRAME_H_
