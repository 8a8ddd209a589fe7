#include "src/core/recorder/condition_kernel.h"

#include "src/core/cuda/ptx_kernel.h"

namespace graphlease::internal {
namespace {

static_assert(sizeof(ConditionParameters) == 40,
              "the PTX spells out the layout");

constexpr char kPtx[] = R"(
.version 8.4
.target sm_75
.address_size 64

.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);

.visible .entry graphlease_set_condition(.param .align 8 .b8 parameters[40],
                                         .param .u64 flag) {
  .reg .pred %holds, %test;
  .reg .b32 %byte, %value;
  .reg .b64 %handle, %next, %left, %rounds, %max, %restart, %count;
  ld.param.u64 %handle, [parameters];
  ld.param.u64 %left, [parameters + 8];
  ld.param.u64 %rounds, [parameters + 16];
  ld.param.u64 %max, [parameters + 24];
  ld.param.u64 %restart, [parameters + 32];
  ld.param.u64 %next, [flag];

  mov.b32 %value, 0;
READ_BYTE:
  ld.u8 %byte, [%next];
  or.b32 %value, %value, %byte;
  add.u64 %next, %next, 1;
  sub.u64 %left, %left, 1;
  setp.ne.u64 %test, %left, 0;
  @%test bra READ_BYTE;
  setp.ne.b32 %holds, %value, 0;

  setp.eq.u64 %test, %rounds, 0;
  @%test bra SET;
  mov.b64 %count, 0;
  setp.eq.u64 %test, %restart, 0;
  @%test ld.u64 %count, [%rounds];
  setp.lt.and.u64 %holds, %count, %max, %holds;
  add.u64 %count, %count, 1;
  st.u64 [%rounds], %count;

SET:
  selp.b32 %value, 1, 0, %holds;
  {
    .param .b64 handle;
    .param .b32 value;
    st.param.b64 [handle], %handle;
    st.param.b32 [value], %value;
    call.uni cudaGraphSetConditional, (handle, value);
  }
  ret;
}
)";

constinit cuda::PtxKernel kernel(kConditionKernelName, kPtx);

}  // namespace

absl::StatusOr<cudaKernel_t> ConditionKernel() { return kernel.Get(); }

}  // namespace graphlease::internal
