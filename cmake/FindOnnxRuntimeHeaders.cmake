# Finds the headers of ONNX Runtime, which its Python package does not hold.
#
# It looks, in this order:
#   1. under ONNXRUNTIME_ROOT, a CMake or environment variable;
#   2. in GRAPHLEASE_CACHE_DIR, which all build folders share (default:
#      $XDG_CACHE_HOME/graphlease or ~/.cache/graphlease);
#   3. on conda-forge, through micromamba, mamba or conda on the PATH;
#   4. in Microsoft's release archive.
# Of a download, only the headers are kept.
#
# Defines OnnxRuntime::Headers, OnnxRuntimeHeaders_INCLUDE_DIR and
# OnnxRuntimeHeaders_VERSION.

set(_ort_pinned_version 1.26.0)
set(_ort_oldest_version 1.25)

# Sets `result` to the folder under `root` that holds the C API, or to "".
function(_ort_headers_under root result)
  set(${result} "" PARENT_SCOPE)
  foreach(suffix . include include/onnxruntime include/onnxruntime/core/session)
    if(EXISTS "${root}/${suffix}/onnxruntime_c_api.h")
      get_filename_component(folder "${root}/${suffix}" ABSOLUTE)
      set(${result} "${folder}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

# Unpacks conda-forge's package into `work`/conda, if a conda tool can.
function(_ort_fetch_from_conda work)
  find_program(conda_tool NAMES micromamba mamba conda NO_CACHE)
  if(NOT conda_tool)
    return()
  endif()
  message(STATUS "Fetching ONNX Runtime ${_ort_pinned_version} headers with ${conda_tool}")
  # This version is published only as a CUDA 12 build, of which nothing is run.
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env CONDA_OVERRIDE_CUDA=12.9 "CONDA_PKGS_DIRS=${work}/packages"
      "${conda_tool}" create --quiet --yes --prefix "${work}/conda" --override-channels
      --channel conda-forge --no-deps onnxruntime-cpp=${_ort_pinned_version}
    RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(failed)
    message(STATUS "${conda_tool} could not fetch them:\n${log}")
    file(REMOVE_RECURSE "${work}/conda")
  endif()
endfunction()

# Unpacks the headers of the release archive into `work`/release, if it can.
function(_ort_fetch_from_release work)
  # The headers are the same for every processor.
  set(name onnxruntime-linux-x64-${_ort_pinned_version})
  set(url https://github.com/microsoft/onnxruntime/releases/download/v${_ort_pinned_version}/${name}.tgz)
  message(STATUS "Fetching ONNX Runtime headers from ${url}")
  file(DOWNLOAD ${url} "${work}/release.tgz" STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 60)
  list(POP_FRONT status failed)
  if(failed)
    message(STATUS "The download failed: ${status}")
    return()
  endif()
  file(ARCHIVE_EXTRACT INPUT "${work}/release.tgz" DESTINATION "${work}" PATTERNS "${name}/include")
  file(RENAME "${work}/${name}" "${work}/release")
endfunction()

# Fills `destination` in one rename, so that an interrupted run leaves no half.
function(_ort_fetch_headers destination)
  file(LOCK "${destination}.lock" GUARD FUNCTION)
  if(EXISTS "${destination}/onnxruntime_c_api.h")
    return()
  endif()
  set(work "${destination}.partial")
  file(REMOVE_RECURSE "${work}" "${destination}")
  file(MAKE_DIRECTORY "${work}")
  _ort_fetch_from_conda("${work}")
  _ort_headers_under("${work}/conda" folder)
  if(NOT folder)
    _ort_fetch_from_release("${work}")
    _ort_headers_under("${work}/release" folder)
  endif()
  if(folder)
    file(GLOB headers "${folder}/onnxruntime_*.h")
    file(COPY ${headers} DESTINATION "${work}/headers" FOLLOW_SYMLINK_CHAIN)
    file(RENAME "${work}/headers" "${destination}")
  endif()
  file(REMOVE_RECURSE "${work}")
endfunction()

if(NOT "$ENV{GRAPHLEASE_CACHE_DIR}" STREQUAL "")
  set(_ort_default_cache "$ENV{GRAPHLEASE_CACHE_DIR}")
elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(_ort_default_cache "$ENV{XDG_CACHE_HOME}/graphlease")
elseif(NOT "$ENV{HOME}" STREQUAL "")
  set(_ort_default_cache "$ENV{HOME}/.cache/graphlease")
else()
  set(_ort_default_cache "${CMAKE_BINARY_DIR}/cache")
endif()
set(GRAPHLEASE_CACHE_DIR "${_ort_default_cache}" CACHE PATH "Where downloads are kept")
set(ONNXRUNTIME_ROOT "" CACHE PATH "An ONNX Runtime installation with headers")
if(NOT ONNXRUNTIME_ROOT AND NOT "$ENV{ONNXRUNTIME_ROOT}" STREQUAL "")
  # Remembered, because the build tool configures again in any environment.
  set_property(CACHE ONNXRUNTIME_ROOT PROPERTY VALUE "$ENV{ONNXRUNTIME_ROOT}")
endif()

if(ONNXRUNTIME_ROOT)
  set(_ort_root "${ONNXRUNTIME_ROOT}")
  set(_ort_problem "ONNXRUNTIME_ROOT (${_ort_root}) holds no onnxruntime_c_api.h")
else()
  set(_ort_root "${GRAPHLEASE_CACHE_DIR}/onnxruntime-${_ort_pinned_version}-headers")
  set(_ort_problem "Neither conda-forge nor the release archive could be reached")
  if(NOT EXISTS "${_ort_root}/onnxruntime_c_api.h")
    _ort_fetch_headers("${_ort_root}")
  endif()
endif()
_ort_headers_under("${_ort_root}" OnnxRuntimeHeaders_INCLUDE_DIR)

if(OnnxRuntimeHeaders_INCLUDE_DIR)
  file(STRINGS "${OnnxRuntimeHeaders_INCLUDE_DIR}/onnxruntime_c_api.h" _ort_line
    REGEX "^#define ORT_API_VERSION ")
  string(REGEX MATCH "[0-9]+" _ort_minor "${_ort_line}")
  set(OnnxRuntimeHeaders_VERSION 1.${_ort_minor})
  if(OnnxRuntimeHeaders_VERSION VERSION_LESS _ort_oldest_version)
    set(_ort_problem "The headers in ${_ort_root} are of version ${OnnxRuntimeHeaders_VERSION}")
    set(OnnxRuntimeHeaders_INCLUDE_DIR "")
  endif()
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(OnnxRuntimeHeaders
  REQUIRED_VARS OnnxRuntimeHeaders_INCLUDE_DIR
  VERSION_VAR OnnxRuntimeHeaders_VERSION
  REASON_FAILURE_MESSAGE
    "${_ort_problem}. Set ONNXRUNTIME_ROOT to an unpacked release of ONNX Runtime ${_ort_oldest_version} or later, or configure with -DGRAPHLEASE_BUILD_PLUGIN=OFF.")

if(OnnxRuntimeHeaders_FOUND AND NOT TARGET OnnxRuntime::Headers)
  add_library(OnnxRuntime::Headers INTERFACE IMPORTED GLOBAL)
  target_include_directories(OnnxRuntime::Headers INTERFACE "${OnnxRuntimeHeaders_INCLUDE_DIR}")
endif()
