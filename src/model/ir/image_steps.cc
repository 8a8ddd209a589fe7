#include "src/model/ir/image_steps.h"

#include <algorithm>

#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"

namespace graphlease::model {

View ChannelsLast(const View& view) {
  View result = view;
  for (Dims* list : {&result.dims, &result.strides})
    std::rotate(list->begin() + 1, list->begin() + 2, list->end());
  return result;
}

View ChannelsFirst(const View& view) {
  View result = view;
  for (Dims* list : {&result.dims, &result.strides})
    std::rotate(list->begin() + 1, list->end() - 1, list->end());
  return result;
}

}  // namespace graphlease::model
