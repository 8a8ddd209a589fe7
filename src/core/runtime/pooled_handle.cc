#include "src/core/runtime/pooled_handle.h"

#include <dlfcn.h>

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/core/runtime/process.h"

namespace graphlease::internal {
namespace {

// The pool outlives a plugin that may be the library's only other user.
void KeepLoaded(const void* function) {
  Dl_info info;
  if (dladdr(function, &info) == 0) return;
  void* library =
      dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  if (library != nullptr) dlclose(library);
}

}  // namespace

PooledHandle::PooledHandle(const cuda::Context& context,
                           const LibraryHandleKind& kind)
    : Holder(Rank::kLibraryHandles, std::string(kind.name)),
      context_(context),
      destroy_(kind.destroy) {}

absl::StatusOr<PooledHandle::Loan> PooledHandle::Borrow(
    const cuda::Context& context, const LibraryHandleKind& kind) {
  for (const auto& holder : Registered(Rank::kLibraryHandles)) {
    auto& pooled = static_cast<PooledHandle&>(*holder);
    if (pooled.Is(kind) && pooled.context_ == context &&
        !pooled.lent_.exchange(true)) {
      return Loan(&pooled);
    }
  }
  // Registered while empty, so that no handle is lost if registering throws.
  const auto pooled = std::make_shared<PooledHandle>(context, kind);
  Register(pooled);
  const cuda::CaptureModeScope relaxed;
  if (const int error = kind.create(&pooled->handle_); error != 0) {
    Unregister(*pooled);
    return absl::ResourceExhaustedError(absl::StrCat(
        "could not make a handle of ", pooled->name(), " (its error ", error,
        "); the usual cause is a lack of device memory"));
  }
  KeepLoaded(reinterpret_cast<const void*>(kind.destroy));
  return Loan(pooled.get());
}

void PooledHandle::Close() {
  void* const handle = std::exchange(handle_, nullptr);
  const cuda::TeardownScope scope(context_);
  if (handle != nullptr && scope.usable()) destroy_(handle);
}

}  // namespace graphlease::internal
