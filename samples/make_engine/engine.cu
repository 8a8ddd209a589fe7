// A C++17 engine that replays its decoding step through the C interface.

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "graphlease/c_api.h"

namespace {

void Check(graphlease_status* status) {
  if (status == nullptr) return;
  std::fprintf(stderr, "%s\n", graphlease_status_message(status));
  graphlease_status_free(status);
  std::exit(1);
}

__global__ void Decay(float* state, int size) {
  for (int i = threadIdx.x; i < size; i += blockDim.x) state[i] *= 0.5F;
}

__global__ void Embed(float* state, int size, int token) {
  for (int i = threadIdx.x; i < size; i += blockDim.x) state[i] += token;
}

struct Model {
  float* state;
  size_t size;
};

graphlease_status* Step(graphlease_recorder* recorder, const void* arguments) {
  const Model& model = *static_cast<const Model*>(arguments);
  const int size = static_cast<int>(model.size);
  // The engine's own launches need only the stream.
  Decay<<<1, 128, 0, graphlease_recorder_stream(recorder)>>>(model.state, size);

  // This one follows binding 0, so a new token patches the graph.
  cudaKernel_t embed = nullptr;
  cudaGetKernel(&embed, Embed);
  const graphlease_argument values[] = {
      graphlease_value(&model.state, sizeof(model.state)),
      graphlease_value(&size, sizeof(size)), graphlease_bound(0, 0)};
  const graphlease_launch launch =
      graphlease_make_launch("embed", embed, 1, 128, values, 3);
  return graphlease_recorder_launch(recorder, &launch);
}

}  // namespace

int main() {
  graphlease_lease* lease = nullptr;
  Check(graphlease_lease_create(nullptr, &lease));
  const graphlease_session_options options =
      graphlease_default_session_options();
  graphlease_session* session = nullptr;
  Check(graphlease_session_create(lease, &options, &session));

  Model model = {nullptr, 1000};
  cudaMalloc(&model.state, model.size * sizeof(float));
  cudaMemsetAsync(model.state, 0, model.size * sizeof(float),
                  graphlease_lease_stream(lease));
  float expected = 0;
  for (int token = 1; token <= 10; ++token) {
    const graphlease_binding bindings[] = {
        {GRAPHLEASE_SCALAR, &token, sizeof(token)}};
    graphlease_call call =
        graphlease_make_call(/*key=*/0, Step, &model, sizeof(model));
    call.bindings = bindings;
    call.binding_count = 1;
    Check(graphlease_session_run(session, &call));
    expected = expected / 2 + token;
  }
  Check(graphlease_session_synchronize(session));

  std::vector<float> state(model.size);
  cudaMemcpy(state.data(), model.state, model.size * sizeof(float),
             cudaMemcpyDefault);
  cudaFree(model.state);
  graphlease_session_stats stats;
  Check(graphlease_session_get_stats(session, &stats, sizeof(stats)));
  graphlease_session_free(session);
  graphlease_lease_free(lease);

  const bool is_right = state == std::vector<float>(model.size, expected);
  std::printf("10 steps %s: %ld replays\n", is_right ? "right" : "WRONG",
              stats.replays);
  return is_right ? 0 : 1;
}
