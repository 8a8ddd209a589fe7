#include "src/model/rewrites/buffer_uses.h"

#include <iterator>

#include "src/model/ir/draft.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"

namespace graphlease::model {

BufferUses::BufferUses(const Draft& draft) : uses_(draft.buffers.size()) {
  for (int index = 0; index < std::ssize(draft.steps); ++index) {
    const Operation& operation = draft.steps[index].operation;
    for (const View* view : Reads(operation))
      uses_[view->buffer].readers.push_back(index);
    for (const View* view : Writes(operation))
      uses_[view->buffer].writers.push_back(index);
  }
}

}  // namespace graphlease::model
