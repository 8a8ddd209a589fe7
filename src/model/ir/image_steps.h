// Views of images, which the steps take as [batch, spatial..., channels].

#ifndef GRAPHLEASE_SRC_MODEL_IR_IMAGE_STEPS_H_
#define GRAPHLEASE_SRC_MODEL_IR_IMAGE_STEPS_H_

#include "src/model/ir/view.h"
#include "src/tensor/steps/image.h"

namespace graphlease::model {

// Between ONNX's [batch, channels, spatial...] and the order of an image.
View ChannelsLast(const View& view);
View ChannelsFirst(const View& view);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_IMAGE_STEPS_H_
