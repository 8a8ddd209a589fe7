#ifndef GRAPHLEASE_SRC_CORE_RUNTIME_LIBRARY_HANDLE_KIND_H_
#define GRAPHLEASE_SRC_CORE_RUNTIME_LIBRARY_HANDLE_KIND_H_

#include <string_view>

namespace graphlease::internal {

// How to make and destroy one library's handles. Both functions return zero on
// success. They must be the library's own, not wrappers: handles are pooled
// until Shutdown(), which may come after the caller was unloaded.
struct LibraryHandleKind {
  std::string_view name;
  int (*create)(void** handle);
  int (*destroy)(void* handle);
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RUNTIME_LIBRARY_HANDLE_KIND_H_
