# Finds nlohmann's JSON library, which is all headers. It takes, in this order:
#   1. the target of the project that includes graphlease;
#   2. an installed one (nlohmann_json_ROOT, CMAKE_PREFIX_PATH or the system's);
#   3. the one in GRAPHLEASE_CACHE_DIR, which it gets from conda-forge if a conda
#      tool is on the PATH, or else from the release's source.

include(GraphleaseDownloads)

set(_json_pinned_version 3.11.3)
set(_json_source_hash 0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)

function(_json_fetch work)
  set(prefix "${work}/conda")
  graphlease_unpack_conda_package(nlohmann_json=${_json_pinned_version} "${prefix}")
  if(NOT EXISTS "${prefix}/include/nlohmann")
    set(prefix "${work}/json-${_json_pinned_version}")
    graphlease_unpack_archive(
      https://github.com/nlohmann/json/archive/refs/tags/v${_json_pinned_version}.tar.gz
      "${work}" SHA256 ${_json_source_hash})
  endif()
  if(EXISTS "${prefix}/include/nlohmann")
    file(COPY "${prefix}/include/nlohmann" DESTINATION "${work}/result")
  endif()
endfunction()

if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.10 CONFIG QUIET)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
  set(_json_folder "${GRAPHLEASE_CACHE_DIR}/nlohmann-json-${_json_pinned_version}-headers")
  graphlease_fetch_once("${_json_folder}" _json_fetch)
  if(NOT EXISTS "${_json_folder}")
    message(FATAL_ERROR "nlohmann's JSON library is not installed and could not be downloaded. "
      "Install 3.10 or later (Debian and Ubuntu: nlohmann-json3-dev), set nlohmann_json_ROOT to "
      "where it is, or configure with -DGRAPHLEASE_BUILD_PLUGIN=OFF.")
  endif()
  add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
  target_include_directories(nlohmann_json::nlohmann_json INTERFACE "${_json_folder}")
endif()
