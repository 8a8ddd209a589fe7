// All that the choice of a kernel may depend on, beside the step itself.

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_TARGET_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_TARGET_H_

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "src/kernels/launch/cards.h"
#include "src/tensor/view.h"

namespace graphlease::kernels {

struct KernelOptions {
  // Lets float32 products round their factors to TF32.
  bool allow_tf32 = true;
  bool allow_cudnn = true;
};

// What is known of a buffer before it has an address.
struct BufferFacts {
  size_t bytes = 0;
  // No queued work writes it, so it may be read while earlier kernels run.
  bool is_constant = false;
  // A replay may give it another address.
  bool is_bound = false;
  bool is_writable = false;
  // It holds fp16 where the model has fp32, so an overflow is our fault.
  bool is_narrowed = false;
};

// The card, the options, and the buffers that views name. Calls no CUDA.
class Target {
 public:
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  virtual ~Target() = default;

  const Card& device() const { return device_; }
  const KernelOptions& options() const { return options_; }
  KernelOptions& options() { return options_; }

  bool HasBuffer(const View& view) const {
    return view.buffer >= 0 && view.buffer < std::ssize(buffers_);
  }
  const BufferFacts& FactsOf(const View& view) const {
    return buffers_[view.buffer];
  }
  bool IsBound(const View& view) const { return FactsOf(view).is_bound; }
  bool IsConstant(const View& view) const { return FactsOf(view).is_constant; }
  // An absent tensor counts as constant.
  bool IsConstant(const std::optional<View>& view) const {
    return !view.has_value() || IsConstant(*view);
  }

  // Whether the view's buffer, whatever the view's offset, starts at a multiple
  // of `bytes`. What relies on a yes is only ever run where that holds.
  virtual bool IsAligned(const View& view, int bytes) const = 0;

 protected:
  Target(const Card& device, const KernelOptions& options,
         std::vector<BufferFacts> buffers)
      : buffers_(std::move(buffers)), device_(device), options_(options) {}

  std::vector<BufferFacts> buffers_;

 private:
  const Card device_;
  KernelOptions options_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_TARGET_H_
