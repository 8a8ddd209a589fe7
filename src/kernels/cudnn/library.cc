#include "src/kernels/cudnn/library.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <optional>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"

namespace graphlease::kernels::cudnn {
namespace {

using std::filesystem::path;

constexpr const char* kLibrary = "libcudnn.so.9";

// What it opens by name on our behalf, each after those that it needs.
constexpr std::array kParts = {
    "libcudnn_graph.so.9", "libcudnn_engines_precompiled.so.9",
    "libcudnn_engines_runtime_compiled.so.9", "libcudnn_heuristic.so.9"};

constexpr int kKeepLoaded = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE;

constinit std::atomic<bool> failure_is_news = false;

// Empty if no library of that name is loaded.
std::optional<path> FolderOfLoaded(const char* name) {
  void* const library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return std::nullopt;
  const link_map* map = nullptr;
  std::optional<path> folder;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0)
    folder = path(map->l_name).parent_path();
  dlclose(library);
  return folder;
}

absl::StatusOr<void*> Open(const path& file) {
  void* const library = dlopen(file.c_str(), kKeepLoaded);
  if (library != nullptr) return library;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps it for each thread.
  return absl::NotFoundError(absl::StrCat("cannot open cuDNN 9: ", dlerror()));
}

// Left to itself, cuDNN would take its parts from LD_LIBRARY_PATH first, which
// may hold those of another release.
absl::Status OpenParts(const path& folder) {
  for (const char* part : kParts) {
    const std::optional<path> other = FolderOfLoaded(part);
    std::error_code unknown;
    if (other && !std::filesystem::equivalent(*other, folder, unknown)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "this process has ", kLibrary, " from ", folder.string(), " and ",
          part, " from ", other->string(), "; keep one cuDNN on its path"));
    }
  }
  for (const char* part : kParts)
    GL_RETURN_IF_ERROR(Open(folder / part).status());
  return absl::OkStatus();
}

absl::StatusOr<Api> Load() {
  // The first use may be inside a recording.
  const cuda::CaptureModeScope relaxed;
  // A bare name finds a library that is loaded before it searches for one.
  const bool only_parts = !FolderOfLoaded(kLibrary).has_value();
  const path hint =
      only_parts ? FolderOfLoaded(kParts[0]).value_or(path()) : path();
  GL_ASSIGN_OR_RETURN(void* const library, Open(hint / kLibrary));
  GL_RETURN_IF_ERROR(OpenParts(FolderOfLoaded(kLibrary).value_or(hint)));

  Api api = {};
  const char* missing = nullptr;
  const auto find = [&]<typename Function>(Function& function,
                                           const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) missing = name;
  };
  find(api.create, "cudnnCreate");
  find(api.destroy, "cudnnDestroy");
  find(api.set_stream, "cudnnSetStream");
  find(api.error_string, "cudnnGetErrorString");
  find(api.create_descriptor, "cudnnBackendCreateDescriptor");
  find(api.destroy_descriptor, "cudnnBackendDestroyDescriptor");
  find(api.finalize, "cudnnBackendFinalize");
  find(api.set_attribute, "cudnnBackendSetAttribute");
  find(api.get_attribute, "cudnnBackendGetAttribute");
  find(api.execute, "cudnnBackendExecute");
  if (missing != nullptr)
    return absl::NotFoundError(absl::StrCat(kLibrary, " lacks ", missing));
  return api;
}

}  // namespace

absl::StatusOr<const Api*> Library() {
  static const absl::StatusOr<Api> api = [] {
    absl::StatusOr<Api> loaded = Load();
    failure_is_news = !loaded.ok();
    return loaded;
  }();
  GL_RETURN_IF_ERROR(api.status());
  return &*api;
}

absl::Status TakeLoadFailure() {
  if (!failure_is_news || !failure_is_news.exchange(false))
    return absl::OkStatus();
  return Library().status();
}

absl::Status ToStatus(const Api& api, int status, const char* call) {
  if (status == 0) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(
      call, " failed: ", api.error_string(status),
      "; set CUDNN_LOGLEVEL_DBG=2 and CUDNN_LOGDEST_DBG=stderr for "
      "cuDNN's own account"));
}

}  // namespace graphlease::kernels::cudnn
