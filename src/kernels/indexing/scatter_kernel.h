// Combines updates with the elements that their indices name.

#ifndef GRAPHLEASE_SRC_KERNELS_INDEXING_SCATTER_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_INDEXING_SCATTER_KERNEL_H_

#include <cstddef>

#include "src/kernels/elementwise/move_kernel.h"
#include "src/kernels/reduction/reduce_kernel.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// `params` describes a scatter whose words are single elements.
using ScatterKernel = void (*)(const std::byte* updates,
                               const std::byte* indices, std::byte* output,
                               MoveParams params, Reduction reduction);

// Null for a type of fewer than four bytes.
ScatterKernel ScatterKernelFor(DataType type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_INDEXING_SCATTER_KERNEL_H_
