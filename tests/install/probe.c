// A C99 program that destroys a stream under its lease.

#include <stdio.h>

#include "graphlease/c_api.h"

int main(void) {
  cudaStream_t stream = NULL;
  graphlease_lease* lease = NULL;
  printf("built with %d.%d.%d, runs with %s\n", GRAPHLEASE_VERSION_MAJOR,
         GRAPHLEASE_VERSION_MINOR, GRAPHLEASE_VERSION_PATCH,
         graphlease_version());
  const bool has_gpu = cudaStreamCreate(&stream) == cudaSuccess;
  graphlease_status* status = graphlease_lease_borrow(
      has_gpu ? stream : cudaStreamLegacy, NULL, &lease);
  printf("code %d %s\n", graphlease_status_code(status),
         graphlease_status_message(status));
  graphlease_status_free(status);
  if (has_gpu) cudaStreamDestroy(stream);
  printf("violations: %ld\n", graphlease_violation_count());
  graphlease_lease_free(lease);
  return 0;
}
