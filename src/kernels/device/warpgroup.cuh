// The matrix instructions of compute capability 9.0. Four warps issue one
// together, and it runs in the background until they wait for it.
//
// Each adds the product of A (64 x 16) and B (16 x kColumns) to sums that the
// threads hold. Warp w has rows 16w to 16w + 15, and within them every eight
// columns are laid out as C is in mma.cuh.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_WARPGROUP_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_WARPGROUP_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/mma.cuh"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Calls `function` with fp16 or bf16 as a constant, so that one branch serves
// all of its conversions.
template <typename Function>
__device__ void AsType(DataType type, Function function) {
  if (type == DataType::kFloat16) {
    function(DataType::kFloat16);
  } else {
    function(DataType::kBFloat16);
  }
}

// The reverse of LoadMatrices().
__device__ inline void StoreMatrices(std::byte* row, uint4 words) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
          SharedAddress(row)),
      "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
      : "memory");
}

// An operand lies in shared memory in panels: runs of `run_bytes` (32, 64 or
// 128) one after another, from a multiple of 1024 bytes on. This says where
// the byte at `offset` of such panels really is.
__device__ inline int Swizzled(int offset, int run_bytes) {
  return offset ^ (offset >> 3 & (run_bytes - 16));
}

// `panel_bytes` leads to the next columns of a B whose runs are its rows.
__device__ inline uint64_t DescribeOperand(uint32_t shared_address,
                                           int run_bytes, int panel_bytes = 0) {
  const uint64_t swizzle = run_bytes == 128 ? 1 : run_bytes == 64 ? 2 : 3;
  const uint64_t eight_runs = 8 * run_bytes / 16;
  // In a cluster, the upper bits of an address name the block.
  const uint32_t start = (shared_address & 0x3ffff) / 16;
  return swizzle << 62 | eight_runs << 32 |
         static_cast<uint32_t>(panel_bytes / 16 << 16) | start;
}

__device__ inline uint64_t Advanced(uint64_t operand, uint32_t bytes) {
  return (operand & ~uint64_t{0xffffffff}) |
         (static_cast<uint32_t>(operand) + bytes / 16);
}

// Between ordinary writes to shared memory and the barrier before its use as
// an operand.
__device__ inline void PublishOperands() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Keeps the compiler from moving accesses to the sums across this point.
template <int kCount>
__device__ void Pin(float (&sums)[kCount]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

__device__ inline void OpenProductGroup() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void CloseProductGroup() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all groups but the latest few.
template <int kLatest>
__device__ void FinishProductGroups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kLatest) : "memory");
}

// An instruction names each of its registers. A and B are operands 0 to 4, so
// that the sums have the same numbers at every width.
// clang-format off
#define GL_NAMES_16 "%5,%6,%7,%8,%9,%10,%11,%12"
#define GL_NAMES_32 GL_NAMES_16 ",%13,%14,%15,%16,%17,%18,%19,%20"
#define GL_NAMES_48 GL_NAMES_32 ",%21,%22,%23,%24,%25,%26,%27,%28"
#define GL_NAMES_64 GL_NAMES_48 ",%29,%30,%31,%32,%33,%34,%35,%36"
#define GL_NAMES_80 GL_NAMES_64 ",%37,%38,%39,%40,%41,%42,%43,%44"
#define GL_NAMES_96 GL_NAMES_80 ",%45,%46,%47,%48,%49,%50,%51,%52"
#define GL_NAMES_112 GL_NAMES_96 ",%53,%54,%55,%56,%57,%58,%59,%60"
#define GL_NAMES_128 GL_NAMES_112 ",%61,%62,%63,%64,%65,%66,%67,%68"
#define GL_NAMES_144 GL_NAMES_128 ",%69,%70,%71,%72,%73,%74,%75,%76"
#define GL_NAMES_160 GL_NAMES_144 ",%77,%78,%79,%80,%81,%82,%83,%84"
#define GL_NAMES_176 GL_NAMES_160 ",%85,%86,%87,%88,%89,%90,%91,%92"
#define GL_NAMES_192 GL_NAMES_176 ",%93,%94,%95,%96,%97,%98,%99,%100"
#define GL_NAMES_208 GL_NAMES_192 ",%101,%102,%103,%104,%105,%106,%107,%108"
#define GL_NAMES_224 GL_NAMES_208 ",%109,%110,%111,%112,%113,%114,%115,%116"
#define GL_NAMES_240 GL_NAMES_224 ",%117,%118,%119,%120,%121,%122,%123,%124"
#define GL_NAMES_256 GL_NAMES_240 ",%125,%126,%127,%128,%129,%130,%131,%132"

#define GL_SUMS_16(i)                                                     \
  "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), \
  "+f"(sums[i + 4]), "+f"(sums[i + 5]), "+f"(sums[i + 6]), "+f"(sums[i + 7])
#define GL_SUMS_32(i) GL_SUMS_16(i), GL_SUMS_16(i + 8)
#define GL_SUMS_48(i) GL_SUMS_32(i), GL_SUMS_16(i + 16)
#define GL_SUMS_64(i) GL_SUMS_32(i), GL_SUMS_32(i + 16)
#define GL_SUMS_96(i) GL_SUMS_64(i), GL_SUMS_32(i + 32)
#define GL_SUMS_128(i) GL_SUMS_64(i), GL_SUMS_64(i + 32)
#define GL_SUMS_144(i) GL_SUMS_128(i), GL_SUMS_16(i + 64)
#define GL_SUMS_160(i) GL_SUMS_128(i), GL_SUMS_32(i + 64)
#define GL_SUMS_192(i) GL_SUMS_128(i), GL_SUMS_64(i + 64)
#define GL_SUMS_256(i) GL_SUMS_128(i), GL_SUMS_128(i + 64)

#define GL_PRODUCT_AS(types, columns, operands, ...)                    \
  asm volatile("{ .reg .pred add; setp.ne.u32 add, %1, 0;\n"            \
               "wgmma.mma_async.sync.aligned.m64n" #columns types       \
               " {" GL_NAMES_##columns "}, " operands "; }"       \
               : __VA_ARGS__, "+l"(b), GL_SUMS_##columns(0))
#define GL_PRODUCT(columns, ...)                                        \
  if constexpr (kCount == columns / 2 && kType == DataType::kFloat16)   \
    GL_PRODUCT_AS("k16.f32.f16.f16", columns, __VA_ARGS__);             \
  if constexpr (kCount == columns / 2 && kType == DataType::kBFloat16)  \
    GL_PRODUCT_AS("k16.f32.bf16.bf16", columns, __VA_ARGS__);           \
  if constexpr (kCount == columns / 2 && kType == DataType::kFloat32)   \
    GL_PRODUCT_AS("k8.f32.tf32.tf32", columns, __VA_ARGS__)
#define GL_PRODUCT_OF_ANY_WIDTH(...)                                    \
  GL_PRODUCT(16, __VA_ARGS__); GL_PRODUCT(32, __VA_ARGS__);             \
  GL_PRODUCT(48, __VA_ARGS__); GL_PRODUCT(64, __VA_ARGS__);             \
  GL_PRODUCT(96, __VA_ARGS__); GL_PRODUCT(128, __VA_ARGS__);            \
  GL_PRODUCT(144, __VA_ARGS__); GL_PRODUCT(160, __VA_ARGS__);           \
  GL_PRODUCT(192, __VA_ARGS__); GL_PRODUCT(256, __VA_ARGS__)
// clang-format on

constexpr bool IsProductWidth(int columns) {
  return columns % 16 == 0 &&
         (columns <= 64 || columns == 96 || columns == 128 || columns == 144 ||
          columns == 160 || columns == 192 || columns == 256);
}

// The runs of A are its rows. Those of B are its columns if kTransposedB.
// Unless it `adds`, the product replaces the sums. Floats count as TF32, and
// their product is half as deep.
template <DataType kType, bool kTransposedB, int kCount>
__device__ void StartProduct(uint64_t a, uint64_t b, bool adds,
                             float (&sums)[kCount]) {
  static_assert(IsProductWidth(2 * kCount));
  uint32_t words[3] = {adds};
#define GL_A "+l"(a), "+r"(words[0]), "+r"(words[1]), "+r"(words[2])
  if constexpr (kType == DataType::kFloat32) {
    static_assert(kTransposedB);
    GL_PRODUCT_OF_ANY_WIDTH("%0, %4, add, 1, 1", GL_A);
  } else if constexpr (kTransposedB) {
    GL_PRODUCT_OF_ANY_WIDTH("%0, %4, add, 1, 1, 0, 0", GL_A);
  } else {
    GL_PRODUCT_OF_ANY_WIDTH("%0, %4, add, 1, 1, 0, 1", GL_A);
  }
#undef GL_A
}

// With A in registers as in mma.cuh. The runs of B are its rows.
template <DataType kType, int kCount>
__device__ void StartProduct(uint32_t (&a)[4], uint64_t b,
                             float (&sums)[kCount]) {
  static_assert(IsProductWidth(2 * kCount));
  GL_PRODUCT_OF_ANY_WIDTH("{%0, %1, %2, %3}, %4, 1, 1, 1, 1", "+r"(a[0]),
                          "+r"(a[1]), "+r"(a[2]), "+r"(a[3]));
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_WARPGROUP_CUH_
