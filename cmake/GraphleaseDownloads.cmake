# Keeps downloads in GRAPHLEASE_CACHE_DIR, which all build folders share
# (default: $XDG_CACHE_HOME/graphlease or ~/.cache/graphlease).

include_guard(GLOBAL)

if(NOT "$ENV{GRAPHLEASE_CACHE_DIR}" STREQUAL "")
  set(default_cache "$ENV{GRAPHLEASE_CACHE_DIR}")
elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(default_cache "$ENV{XDG_CACHE_HOME}/graphlease")
elseif(NOT "$ENV{HOME}" STREQUAL "")
  set(default_cache "$ENV{HOME}/.cache/graphlease")
else()
  set(default_cache "${CMAKE_BINARY_DIR}/cache")
endif()
set(GRAPHLEASE_CACHE_DIR "${default_cache}" CACHE PATH "Where downloads are kept")

# Unless `destination` exists, calls the function `fetch` with an empty folder,
# and keeps the subfolder `result` if it leaves one. That takes one rename, so
# an interrupted run leaves no half.
function(graphlease_fetch_once destination fetch)
  if(EXISTS "${destination}")
    return()
  endif()
  file(LOCK "${destination}.lock" GUARD FUNCTION)
  if(EXISTS "${destination}")
    return()
  endif()
  set(work "${destination}.partial")
  file(REMOVE_RECURSE "${work}")
  file(MAKE_DIRECTORY "${work}")
  cmake_language(CALL ${fetch} "${work}")
  if(EXISTS "${work}/result")
    file(RENAME "${work}/result" "${destination}")
  endif()
  file(REMOVE_RECURSE "${work}")
endfunction()

# Unpacks one package of conda-forge into `prefix`, if a conda tool can.
function(graphlease_unpack_conda_package package prefix)
  find_program(conda_tool NAMES micromamba mamba conda NO_CACHE)
  if(NOT conda_tool)
    return()
  endif()
  message(STATUS "Fetching ${package} with ${conda_tool}")
  # ONNX Runtime is published only as a CUDA 12 build, of which nothing is run.
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env CONDA_OVERRIDE_CUDA=12.9 "CONDA_PKGS_DIRS=${prefix}-packages"
      "${conda_tool}" create --quiet --yes --prefix "${prefix}" --override-channels
      --channel conda-forge --no-deps ${package}
    RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(failed)
    message(STATUS "${conda_tool} could not fetch it:\n${log}")
    file(REMOVE_RECURSE "${prefix}")
  endif()
endfunction()

# graphlease_unpack_archive(<url> <folder> [SHA256 <hash>] [PATTERNS <pattern>...])
# Unpacks the archive into `folder`, if it can be downloaded.
function(graphlease_unpack_archive url folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" SHA256 "")
  message(STATUS "Fetching ${url}")
  set(archive "${folder}/download.tgz")
  file(DOWNLOAD "${url}" "${archive}" STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 60)
  list(POP_FRONT status failed)
  if(failed)
    message(STATUS "The download failed: ${status}")
    return()
  endif()
  file(SHA256 "${archive}" hash)
  if(arg_SHA256 AND NOT hash STREQUAL arg_SHA256)
    message(STATUS "The download has the SHA-256 ${hash}, not ${arg_SHA256}")
    return()
  endif()
  file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${folder}" ${arg_UNPARSED_ARGUMENTS})
endfunction()
