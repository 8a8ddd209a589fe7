// The C interface: C99, with no Abseil and no exceptions. It is a thin layer
// over the C++ one, whose headers say what each call means. See docs/c-api.md.

#ifndef GRAPHLEASE_C_API_H_
#define GRAPHLEASE_C_API_H_

// NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size):
// this is C.
#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "graphlease/version.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct graphlease_status graphlease_status;
typedef struct graphlease_lease graphlease_lease;
typedef struct graphlease_arena graphlease_arena;
typedef struct graphlease_session graphlease_session;
typedef struct graphlease_recorder graphlease_recorder;

// That of the library that is loaded, as "0.2.0".
const char* graphlease_version(void);

// Statuses. Null is success. The caller frees any other, or returns it from a
// callback, which hands it back.

typedef enum graphlease_code {
  GRAPHLEASE_OK = 0,
  GRAPHLEASE_UNKNOWN = 2,
  GRAPHLEASE_INVALID_ARGUMENT = 3,
  GRAPHLEASE_DEADLINE_EXCEEDED = 4,
  GRAPHLEASE_NOT_FOUND = 5,
  GRAPHLEASE_RESOURCE_EXHAUSTED = 8,
  GRAPHLEASE_FAILED_PRECONDITION = 9,
  // The CUDA context is dead.
  GRAPHLEASE_ABORTED = 10,
  GRAPHLEASE_OUT_OF_RANGE = 11,
  GRAPHLEASE_UNIMPLEMENTED = 12,
  GRAPHLEASE_INTERNAL = 13,
  GRAPHLEASE_UNAVAILABLE = 14
} graphlease_code;

graphlease_status* graphlease_status_create(graphlease_code code,
                                            const char* message);
graphlease_code graphlease_status_code(const graphlease_status* status);
// Valid until the status is freed.
const char* graphlease_status_message(const graphlease_status* status);
void graphlease_status_free(graphlease_status* status);

// Leases. Every graphlease_*_free() accepts null, and handles end in any order.

typedef enum graphlease_release_policy {
  GRAPHLEASE_RELEASE_CLOSE = 0,
  GRAPHLEASE_RELEASE_REFUSE = 1,
  GRAPHLEASE_RELEASE_ABORT = 2
} graphlease_release_policy;

// Start each struct that has a `struct_size` from its default. Null options
// stand for the default.
typedef struct graphlease_lease_options {
  size_t struct_size;
  const char* name;
  graphlease_release_policy release_policy;
  // Negative for any. It also says whose default stream cudaStreamLegacy is.
  int device;
  void (*on_drained)(void* user_data);
  void* user_data;
} graphlease_lease_options;

static inline graphlease_lease_options graphlease_default_lease_options(void) {
  graphlease_lease_options options;
  memset(&options, 0, sizeof(options));
  options.struct_size = sizeof(options);
  options.device = -1;
  return options;
}

graphlease_status* graphlease_lease_borrow(
    cudaStream_t stream, const graphlease_lease_options* options,
    graphlease_lease** lease);
graphlease_status* graphlease_lease_create(
    const graphlease_lease_options* options, graphlease_lease** lease);
// The oldest lease on the stream. This handle opens sessions and arenas, and
// neither releases the lease nor keeps it alive.
graphlease_status* graphlease_lease_find(cudaStream_t stream,
                                         graphlease_lease** lease);
cudaStream_t graphlease_lease_stream(const graphlease_lease* lease);
// A negative timeout is none.
graphlease_status* graphlease_lease_release(graphlease_lease* lease,
                                            double timeout_seconds);
// Waits for the work of all leases on this one's stream, and leaves them open.
graphlease_status* graphlease_lease_drain_stream(graphlease_lease* lease,
                                                 double timeout_seconds);
// Releases it first, if need be.
void graphlease_lease_free(graphlease_lease* lease);

// `default_device` is as `device` in the options.
graphlease_status* graphlease_stream_device(cudaStream_t stream,
                                            int default_device, int* device);

// Arenas.

typedef struct graphlease_arena_options {
  size_t struct_size;
  const char* name;
  size_t limit_bytes;
} graphlease_arena_options;

static inline graphlease_arena_options graphlease_default_arena_options(void) {
  graphlease_arena_options options = {sizeof(options), NULL, SIZE_MAX};
  return options;
}

typedef struct graphlease_arena_stats {
  size_t mapped_bytes;
  size_t needed_bytes;
  size_t peak_bytes;
  size_t granule_bytes;
} graphlease_arena_stats;

graphlease_status* graphlease_arena_create(
    const graphlease_lease* lease, const graphlease_arena_options* options,
    graphlease_arena** arena);
graphlease_status* graphlease_arena_trim(graphlease_arena* arena);
// `size` is sizeof(*stats).
graphlease_status* graphlease_arena_get_stats(const graphlease_arena* arena,
                                              graphlease_arena_stats* stats,
                                              size_t size);
void graphlease_arena_free(graphlease_arena* arena);

// Sessions.

typedef struct graphlease_session_options {
  size_t struct_size;
  const char* name;
  int eager_calls;
  size_t max_cached_graphs;
  size_t max_variants_per_key;
  const graphlease_arena* arena;
  size_t scratch_limit_bytes;
  // The allocator hooks, each of which may be null.
  void (*on_begin)(void* user_data, uint64_t recording, cudaStream_t stream);
  void (*on_end)(void* user_data, uint64_t recording);
  void (*on_graph_end)(void* user_data, uint64_t recording);
  void* user_data;
  // Those of the bodies' CUDA runtime, which may be a static copy.
  cudaError_t (*peek_at_last_error)(void);
  cudaError_t (*get_last_error)(void);
  bool record_privately;
  bool record_in_green_context;
  bool require_capture;
  bool trust_bodies;
  bool validate;
} graphlease_session_options;

static inline graphlease_session_options graphlease_default_session_options(
    void) {
  graphlease_session_options options;
  memset(&options, 0, sizeof(options));
  options.struct_size = sizeof(options);
  options.eager_calls = 1;
  options.max_cached_graphs = 256;
  options.max_variants_per_key = 8;
  options.scratch_limit_bytes = SIZE_MAX;
  options.peek_at_last_error = cudaPeekAtLastError;
  options.get_last_error = cudaGetLastError;
  return options;
}

typedef struct graphlease_key {
  int64_t id;
  const int64_t* extents;
  size_t extent_count;
} graphlease_key;

typedef enum graphlease_binding_kind {
  GRAPHLEASE_IN = 0,
  GRAPHLEASE_OUT = 1,
  GRAPHLEASE_IN_OUT = 2,
  GRAPHLEASE_SCALAR = 3
} graphlease_binding_kind;

// What may change without a new recording: a buffer's address, or a value of up
// to 16 bytes, to which `data` then points. A body names it by its index.
typedef struct graphlease_binding {
  graphlease_binding_kind kind;
  const void* data;
  size_t bytes;
} graphlease_binding;

// A body, a branch or a scope.
typedef graphlease_status* (*graphlease_body)(graphlease_recorder* recorder,
                                              const void* arguments);

typedef struct graphlease_call {
  size_t struct_size;
  graphlease_key key;
  graphlease_body body;
  // Compared byte for byte, so zero a struct's padding.
  const void* arguments;
  size_t argument_bytes;
  const graphlease_binding* bindings;
  size_t binding_count;
  // An aligned word of the arguments that points to host memory makes the call
  // eager, unless this vouches that the body's work does not depend on what
  // changes there. A handle such as a cublasHandle_t is such a word.
  bool frozen;
} graphlease_call;

static inline graphlease_call graphlease_make_call(int64_t key,
                                                   graphlease_body body,
                                                   const void* arguments,
                                                   size_t argument_bytes) {
  graphlease_call call = {sizeof(call),   {key, NULL, 0}, body, arguments,
                          argument_bytes, NULL,           0,    false};
  return call;
}

typedef struct graphlease_session_stats {
  int64_t captures;
  int64_t replays;
  int64_t updates;
  int64_t unreplayed_updates;
  int64_t evictions;
  int64_t patches;
  size_t cached_graphs;
  size_t scratch_bytes;
  int64_t eager_runs;
  // These add up to eager_runs.
  int64_t fallbacks;
  int64_t warming_up;
  int64_t requested;
  int64_t cache_full;
  int64_t backing_off;
  int64_t caller_capturing;
  int64_t no_work;
  // Cut short if need be.
  char last_fallback_reason[512];
} graphlease_session_stats;

graphlease_status* graphlease_session_create(
    const graphlease_lease* lease, const graphlease_session_options* options,
    graphlease_session** session);
graphlease_status* graphlease_session_run(graphlease_session* session,
                                          const graphlease_call* call);
graphlease_status* graphlease_session_run_eagerly(graphlease_session* session,
                                                  const graphlease_call* call);
graphlease_status* graphlease_session_capture(graphlease_session* session,
                                              const graphlease_call* call);
graphlease_status* graphlease_session_replay(graphlease_session* session,
                                             graphlease_key key);
graphlease_status* graphlease_session_evict(graphlease_session* session,
                                            graphlease_key key);
graphlease_status* graphlease_session_synchronize(graphlease_session* session);
graphlease_status* graphlease_session_close(graphlease_session* session);
// `size` is sizeof(*stats).
graphlease_status* graphlease_session_get_stats(
    const graphlease_session* session, graphlease_session_stats* stats,
    size_t size);
void graphlease_session_free(graphlease_session* session);

// Inside a body.

// A field of a kernel's parameter that follows a binding: a pointer that lies
// `offset` bytes into the buffer, or the scalar's value.
typedef struct graphlease_field {
  size_t at;
  size_t binding;
  size_t offset;
} graphlease_field;

// A kernel's argument. Make it with one of the three functions below.
typedef struct graphlease_argument {
  // Null for a binding.
  const void* data;
  size_t bytes;
  size_t binding;
  size_t offset;
  const graphlease_field* fields;
  size_t field_count;
} graphlease_argument;

static inline graphlease_argument graphlease_value(const void* data,
                                                   size_t bytes) {
  graphlease_argument argument = {data, bytes, 0, 0, NULL, 0};
  return argument;
}
static inline graphlease_argument graphlease_bound(size_t binding,
                                                   size_t offset) {
  graphlease_argument argument = {NULL, 0, binding, offset, NULL, 0};
  return argument;
}
static inline graphlease_argument graphlease_struct(
    const void* data, size_t bytes, const graphlease_field* fields,
    size_t field_count) {
  graphlease_argument argument = {data, bytes, 0, 0, fields, field_count};
  return argument;
}

typedef struct graphlease_launch {
  size_t struct_size;
  // Shown in messages.
  const char* name;
  // Set one of the two. cudaGetKernel() gives the first for a __global__
  // function, and the second is a CUfunction.
  cudaKernel_t kernel;
  cudaFunction_t function;
  unsigned grid[3];
  unsigned block[3];
  unsigned cluster[3];
  size_t shared_bytes;
  const graphlease_argument* arguments;
  size_t argument_count;
  bool waits_on_predecessor;
  bool cooperative;
} graphlease_launch;

static inline graphlease_launch graphlease_make_launch(
    const char* name, cudaKernel_t kernel, unsigned blocks, unsigned threads,
    const graphlease_argument* arguments, size_t argument_count) {
  graphlease_launch launch = {
      sizeof(launch),  name,      kernel, NULL,      {blocks, 1, 1},
      {threads, 1, 1}, {1, 1, 1}, 0,      arguments, argument_count,
      false,           false};
  return launch;
}

// Gets a copy of the arguments that graphlease_recorder_eager() was given.
typedef graphlease_status* (*graphlease_step)(cudaStream_t stream,
                                              const void* arguments);

cudaStream_t graphlease_recorder_stream(const graphlease_recorder* recorder);
bool graphlease_recorder_is_recording(const graphlease_recorder* recorder);
graphlease_status* graphlease_recorder_scratch(graphlease_recorder* recorder,
                                               size_t bytes, void** memory);
graphlease_status* graphlease_recorder_scratch_scope(
    graphlease_recorder* recorder, graphlease_body part, const void* arguments);
graphlease_status* graphlease_recorder_stage(graphlease_recorder* recorder,
                                             size_t binding, void** memory);
graphlease_status* graphlease_recorder_launch(graphlease_recorder* recorder,
                                              const graphlease_launch* launch);
graphlease_status* graphlease_recorder_record_event(
    graphlease_recorder* recorder, cudaEvent_t event);
graphlease_status* graphlease_recorder_wait_event(graphlease_recorder* recorder,
                                                  cudaEvent_t event);
graphlease_status* graphlease_recorder_eager(graphlease_recorder* recorder,
                                             graphlease_step step,
                                             const void* arguments,
                                             size_t argument_bytes);

// The process.

typedef void (*graphlease_violation_handler)(void* user_data,
                                             cudaStream_t stream,
                                             const char* message);

// Null restores the default, which writes the message to standard error.
graphlease_status* graphlease_set_violation_handler(
    graphlease_violation_handler handler, void* user_data);
int64_t graphlease_violation_count(void);
graphlease_status* graphlease_shutdown(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}  // extern "C"
#endif
// NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size)

#endif  // GRAPHLEASE_C_API_H_
