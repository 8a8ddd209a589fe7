#ifndef GRAPHLEASE_SRC_CORE_RECORDER_BINDING_TABLE_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_BINDING_TABLE_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/internal/binding.h"
#include "src/core/graph/overlap_check.h"
#include "src/core/graph/patch_site.h"
#include "src/core/graph/recording_writer.h"
#include "src/core/recorder/kernel_launcher.h"
#include "src/core/recorder/scratch_cursor.h"

namespace graphlease::internal {

// Resolves a body's handles during one call, so that all uses of a binding see
// the same bytes.
class BindingTable {
 public:
  // `writer` is null unless the call is being recorded.
  BindingTable(Bindings values, ScratchCursor& scratch,
               KernelLauncher& launcher, RecordingWriter* writer, bool is_guest)
      : values_(values),
        scratch_(scratch),
        launcher_(launcher),
        writer_(writer),
        is_guest_(is_guest),
        uses_(values.size()) {
    overlaps_.Begin(values);
  }

  // The address or value to pass for `handle` as parameter `index`. Appends to
  // `bound` if that must follow the binding.
  absl::StatusOr<Binding::Value> Use(const Binding& handle, size_t index,
                                     BoundParameters& bound);
  bool IsAligned(const Binding& handle, size_t bytes);

  // Whether Stage() would make the copy that the rest of the body then uses.
  bool NeedsTwin(const Binding& handle) const;
  absl::StatusOr<void*> Stage(const Binding& handle, cudaStream_t stream);
  absl::Status CopyBack(cudaStream_t stream);

  Bindings values() const { return values_; }
  const std::vector<BindingUse>& uses() const { return uses_; }

 private:
  enum class Direction : bool { kToStaged, kFromStaged };

  absl::Status CheckHandle(const Binding& handle) const;
  absl::Status ChooseCopy(const Binding& binding);
  absl::Status Fill(const Binding& binding, std::byte* staged,
                    cudaStream_t stream);
  absl::Status Copy(const Binding& buffer, std::byte* staged,
                    Direction direction, cudaStream_t stream);

  const Bindings values_;
  ScratchCursor& scratch_;
  KernelLauncher& launcher_;
  RecordingWriter* const writer_;
  const bool is_guest_;
  OverlapCheck overlaps_;
  std::vector<BindingUse> uses_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_BINDING_TABLE_H_
