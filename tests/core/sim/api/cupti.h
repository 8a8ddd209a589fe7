// Tells CUPTI's subscriber of a call that is about to start. Call these without
// the machine's mutex: the subscriber may call CUDA.

#ifndef GRAPHLEASE_TESTS_CORE_SIM_API_CUPTI_H_
#define GRAPHLEASE_TESTS_CORE_SIM_API_CUPTI_H_

#include <cuda_runtime_api.h>

namespace graphlease::sim {

void AnnounceStreamDestroy(cudaStream_t stream);
void AnnounceLaunch(cudaStream_t stream, const void* function);

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_API_CUPTI_H_
