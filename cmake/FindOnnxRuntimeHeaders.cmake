# Finds the headers of ONNX Runtime, which its Python package does not hold.
#
# It looks, in this order:
#   1. under ONNXRUNTIME_ROOT, a CMake or environment variable;
#   2. in GRAPHLEASE_CACHE_DIR;
#   3. on conda-forge, through micromamba, mamba or conda on the PATH;
#   4. in Microsoft's release archive.
# Of a download, only the headers are kept.
#
# Defines OnnxRuntime::Headers, OnnxRuntimeHeaders_INCLUDE_DIR and
# OnnxRuntimeHeaders_VERSION.

include(GraphleaseDownloads)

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

function(_ort_fetch_headers work)
  graphlease_unpack_conda_package(onnxruntime-cpp=${_ort_pinned_version} "${work}/conda")
  _ort_headers_under("${work}/conda" folder)
  if(NOT folder)
    # The headers are the same for every processor.
    set(name onnxruntime-linux-x64-${_ort_pinned_version})
    graphlease_unpack_archive(
      https://github.com/microsoft/onnxruntime/releases/download/v${_ort_pinned_version}/${name}.tgz
      "${work}" PATTERNS "${name}/include")
    _ort_headers_under("${work}/${name}" folder)
  endif()
  if(folder)
    file(GLOB headers "${folder}/onnxruntime_*.h")
    file(COPY ${headers} DESTINATION "${work}/result" FOLLOW_SYMLINK_CHAIN)
  endif()
endfunction()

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
  graphlease_fetch_once("${_ort_root}" _ort_fetch_headers)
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
