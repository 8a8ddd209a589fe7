#include "src/model/scratch.h"

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"

namespace graphlease::model {
namespace {

// Best fit over a range that grows at its end.
class RangeAllocator {
 public:
  size_t size() const { return size_; }

  size_t Take(size_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0});
        fit != by_size_.end()) {
      const auto [length, offset] = *fit;
      Erase(offset, length);
      if (length > bytes) Insert(offset + bytes, length - bytes);
      return offset;
    }
    const size_t offset = AbsorbGapBefore(size_);
    size_ = offset + bytes;
    return offset;
  }

  void Return(size_t offset, size_t bytes) {
    size_t end = offset + bytes;
    if (const auto next = by_offset_.find(end); next != by_offset_.end()) {
      const size_t length = next->second;
      Erase(end, length);
      end += length;
    }
    const size_t start = AbsorbGapBefore(offset);
    Insert(start, end - start);
  }

 private:
  // Takes any gap that ends at `end`, and returns where it started.
  size_t AbsorbGapBefore(size_t end) {
    auto gap = by_offset_.lower_bound(end);
    if (gap == by_offset_.begin()) return end;
    const auto [offset, length] = *--gap;
    if (offset + length != end) return end;
    Erase(offset, length);
    return offset;
  }

  void Insert(size_t offset, size_t length) {
    by_offset_.emplace(offset, length);
    by_size_.emplace(length, offset);
  }

  void Erase(size_t offset, size_t length) {
    by_offset_.erase(offset);
    by_size_.erase({length, offset});
  }

  size_t size_ = 0;
  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
};

size_t Padded(const Buffer& buffer) {
  return (buffer.bytes + kScratchAlignment - 1) / kScratchAlignment *
         kScratchAlignment;
}

template <typename Visit>
void ForEachBuffer(std::span<const Step> steps, Visit visit) {
  for (const Step& step : steps) {
    for (const View* view : Reads(step.operation)) visit(view->buffer);
    for (const View* view : Writes(step.operation)) visit(view->buffer);
  }
}

class Packer {
 public:
  explicit Packer(Plan& plan)
      : plan_(plan),
        uses_left_(plan.buffers.size()),
        placed_(plan.buffers.size()) {
    ForEachBuffer(plan.steps, [this](BufferId id) { ++uses_left_[id]; });
  }

  size_t size() const { return allocator_.size(); }

  absl::Status Pack(std::span<const Step> steps) {
    constexpr size_t kMaxScratchBytes = size_t{1} << 56;
    for (size_t i = 0; i < steps.size(); ++i) {
      const Step& step = steps[i];
      for (const View* view : Writes(step.operation)) Place(view->buffer);
      if (size() > kMaxScratchBytes) {
        return absl::ResourceExhaustedError(
            absl::StrCat("the intermediates at node '", step.name,
                         "' exceed any device's memory; use smaller inputs"));
      }
      const auto* loop = std::get_if<Conditional>(&step.operation);
      if (loop != nullptr && loop->max_rounds.has_value()) {
        GL_RETURN_IF_ERROR(PackRound(steps.subspan(i + 1, loop->body_steps)));
        i += loop->body_steps;
      }
      ForEachBuffer({&step, 1}, [this](BufferId id) { Release(id); });
    }
    return absl::OkStatus();
  }

 private:
  // What is also used before or after the loop must outlive every round.
  absl::Status PackRound(std::span<const Step> body) {
    std::map<BufferId, int> uses;
    ForEachBuffer(body, [&uses](BufferId id) { ++uses[id]; });
    std::vector<BufferId> held;
    for (const auto& [id, count] : uses) {
      if (!placed_[id] && uses_left_[id] == count) continue;
      Place(id);
      ++uses_left_[id];
      held.push_back(id);
    }
    GL_RETURN_IF_ERROR(Pack(body));
    for (const BufferId id : held) Release(id);
    return absl::OkStatus();
  }

  void Place(BufferId id) {
    Buffer& buffer = plan_.buffers[id];
    if (buffer.kind != BufferKind::kScratch || placed_[id]) return;
    placed_[id] = true;
    buffer.scratch_offset = allocator_.Take(Padded(buffer));
  }

  void Release(BufferId id) {
    const Buffer& buffer = plan_.buffers[id];
    if (--uses_left_[id] == 0 && placed_[id])
      allocator_.Return(buffer.scratch_offset, Padded(buffer));
  }

  Plan& plan_;
  std::vector<int> uses_left_;
  std::vector<bool> placed_;
  RangeAllocator allocator_;
};

}  // namespace

absl::Status PackScratch(Plan& plan) {
  Packer packer(plan);
  GL_RETURN_IF_ERROR(packer.Pack(plan.steps));
  plan.scratch_bytes = packer.size();
  return absl::OkStatus();
}

}  // namespace graphlease::model
