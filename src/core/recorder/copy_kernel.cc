#include "src/core/recorder/copy_kernel.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "src/core/cuda/ptx_kernel.h"
#include "src/core/recorder/kernel_launcher.h"

namespace graphlease::internal {
namespace {

constexpr size_t kThreadsPerBlock = 256;
constexpr size_t kBlocksPerMultiprocessor = 8;
// These fill the bus, and leave the device to other streams meanwhile.
constexpr size_t kBlocksForHostMemory = 32;
constexpr size_t kVectorBytes = 16;

// Copies in the widest unit to which both ends are aligned, then the last few
// bytes one by one. AWAIT stands where a programmatic edge is waited on.
constexpr std::string_view kPtx = R"(
.version 8.4
.target TARGET
.address_size 64

.visible .entry graphlease_copy(.param .u64 to, .param .u64 from,
                                .param .u64 bytes) {
  .reg .pred %test;
  .reg .b32 %block, %blocks, %thread, %threads, %a, %b, %c, %d;
  .reg .b64 %to, %from, %bytes, %first, %all, %ends, %low;
  .reg .b64 %at, %step, %whole, %source, %target;
  ld.param.u64 %to, [to];
  ld.param.u64 %from, [from];
  ld.param.u64 %bytes, [bytes];
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  mad.lo.u32 %thread, %block, %threads, %thread;
  cvt.u64.u32 %first, %thread;
  mul.wide.u32 %all, %blocks, %threads;
  AWAIT

  mov.b64 %whole, 0;
  or.b64 %ends, %to, %from;
  and.b64 %low, %ends, 3;
  setp.ne.u64 %test, %low, 0;
  @%test bra BYTES;
  and.b64 %low, %ends, 15;
  setp.ne.u64 %test, %low, 0;
  @%test bra WORDS;

  and.b64 %whole, %bytes, -16;
  shl.b64 %at, %first, 4;
  shl.b64 %step, %all, 4;
NEXT_VECTOR:
  setp.ge.u64 %test, %at, %whole;
  @%test bra BYTES;
  add.u64 %source, %from, %at;
  add.u64 %target, %to, %at;
  ld.global.v4.b32 {%a, %b, %c, %d}, [%source];
  st.global.v4.b32 [%target], {%a, %b, %c, %d};
  add.u64 %at, %at, %step;
  bra NEXT_VECTOR;

WORDS:
  and.b64 %whole, %bytes, -4;
  shl.b64 %at, %first, 2;
  shl.b64 %step, %all, 2;
NEXT_WORD:
  setp.ge.u64 %test, %at, %whole;
  @%test bra BYTES;
  add.u64 %source, %from, %at;
  add.u64 %target, %to, %at;
  ld.global.b32 %a, [%source];
  st.global.b32 [%target], %a;
  add.u64 %at, %at, %step;
  bra NEXT_WORD;

BYTES:
  add.u64 %at, %whole, %first;
NEXT_BYTE:
  setp.ge.u64 %test, %at, %bytes;
  @%test ret;
  add.u64 %source, %from, %at;
  add.u64 %target, %to, %at;
  ld.global.u8 %a, [%source];
  st.global.u8 [%target], %a;
  add.u64 %at, %at, %all;
  bra NEXT_BYTE;
}
)";

// The code with its two blanks filled in, and a closing zero.
constexpr auto PtxFor(std::string_view target, std::string_view await) {
  std::array<char, kPtx.size() + 64> code = {};
  char* next = code.data();
  std::string_view rest = kPtx;
  for (const auto& [blank, text] :
       {std::pair<std::string_view, std::string_view>{"TARGET", target},
        {"AWAIT", await}}) {
    const size_t at = rest.find(blank);
    next = std::ranges::copy(rest.substr(0, at), next).out;
    next = std::ranges::copy(text, next).out;
    rest.remove_prefix(at + blank.size());
  }
  std::ranges::copy(rest, next);
  return code;
}

constexpr auto kPlainPtx = PtxFor("sm_75", "");
constexpr auto kDependentPtx =
    PtxFor("sm_90", "griddepcontrol.wait; griddepcontrol.launch_dependents;");

constinit cuda::PtxKernel plain(kCopyKernelName, kPlainPtx.data());
constinit cuda::PtxKernel dependent(kCopyKernelName, kDependentPtx.data());

}  // namespace

absl::StatusOr<cudaKernel_t> CopyKernel(const DeviceTraits& device) {
  return (HasProgrammaticEdges(device) ? dependent : plain).Get();
}

LaunchShape CopyShape(size_t bytes, cuda::Reach reach,
                      const DeviceTraits& device) {
  const size_t blocks =
      std::min(1 + (bytes - 1) / (kThreadsPerBlock * kVectorBytes),
               reach == cuda::Reach::kHost
                   ? kBlocksForHostMemory
                   : kBlocksPerMultiprocessor * device.multiprocessors);
  return {.grid = static_cast<unsigned>(blocks),
          .block = kThreadsPerBlock,
          .waits_on_predecessor = true};
}

}  // namespace graphlease::internal
