#include "src/core/session/host_arguments.h"

#include <link.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "src/core/cuda/pointers.h"

namespace graphlease::internal {
namespace {

constinit std::atomic<uint64_t> last_frozen_id = 0;

// A word that is only a number seldom leads anywhere, but two small ints do
// lead into a range that CUDA has reserved.
bool IsReadable(uint64_t address) {
  const auto page = static_cast<uint64_t>(getpagesize());
  char byte = 0;
  // NOLINTBEGIN(performance-no-int-to-ptr)
  const iovec to = {&byte, 1};
  const iovec from = {reinterpret_cast<void*>(address), 1};
  unsigned char is_resident = 0;
  return mincore(reinterpret_cast<void*>(address / page * page), 1,
                 &is_resident) == 0 &&
         (process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 ||
          errno != EFAULT);
  // NOLINTEND(performance-no-int-to-ptr)
}

// As a string literal or a table of virtual functions is.
bool IsReadOnly(uint64_t address) {
  const auto search = [](dl_phdr_info* library, size_t, void* wanted) -> int {
    const uint64_t offset =
        *static_cast<uint64_t*>(wanted) - library->dlpi_addr;
    for (const auto& part :
         std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (((part.p_type == PT_LOAD && (part.p_flags & PF_W) == 0) ||
           part.p_type == PT_GNU_RELRO) &&
          offset - part.p_vaddr < part.p_memsz) {
        return 1;
      }
    }
    return 0;
  };
  return dl_iterate_phdr(search, &address) != 0;
}

}  // namespace

uint64_t NewFrozenId() { return ++last_frozen_id; }

std::optional<std::string> FindHostArgument(const Call& call) {
  if (call.is_frozen()) return std::nullopt;
  std::vector<PointerArgument> pointers;
  call.CollectPointers(pointers);
  for (const PointerArgument& pointer : pointers) {
    const auto address = reinterpret_cast<uint64_t>(pointer.address);
    // The second lookup is for the end of a device buffer.
    if (address == 0 || cuda::AllocationAt(address).id != 0 ||
        cuda::AllocationAt(address - 1).id != 0 || !IsReadable(address) ||
        IsReadOnly(address)) {
      continue;
    }
    return absl::StrCat(
        "argument ", pointer.index,
        " points to host memory, whose changes no replay would see. Pass its "
        "values, or vouch for it with graphlease::Frozen(body)");
  }
  return std::nullopt;
}

}  // namespace graphlease::internal
