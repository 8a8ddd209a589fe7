// Lets a host load a CUDA library from a place that the dynamic loader does not
// search, just before the library is needed. The Python package does.

#ifndef GRAPHLEASE_SRC_CORE_RUNTIME_LIBRARY_LOADER_H_
#define GRAPHLEASE_SRC_CORE_RUNTIME_LIBRARY_LOADER_H_

#include "graphlease/internal/export.h"

namespace graphlease::internal {

// Python calls this by its mangled name. Null removes the loader.
GRAPHLEASE_EXPORT void SetLibraryLoader(void (*load)(const char* name));

// Offers the host to load `name`, such as "cudnn", so that a later dlopen()
// finds it. The host may wait for Python's interpreter lock, so call this only
// on a thread of the application's, with no lock held.
GRAPHLEASE_EXPORT void RequestLibrary(const char* name);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RUNTIME_LIBRARY_LOADER_H_
