# Finds Abseil. It takes, in this order:
#   1. the targets of the project that includes graphlease;
#   2. an installed one (absl_ROOT, CMAKE_PREFIX_PATH or the system's);
#   3. the one in GRAPHLEASE_CACHE_DIR, which it gets from conda-forge if a conda
#      tool is on the PATH, or else builds from the release's source.

include(GraphleaseDownloads)

set(_absl_pinned_version 20230802.1)
set(_absl_source_hash 987ce98f02eefbaf930d6e38ab16aa05737234d7afbab2d5c4ea7adbe50c28ed)

# Shared, so that all of our libraries use one copy.
function(_absl_build source prefix)
  message(STATUS "Building Abseil in ${source}")
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  set(quietly OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  execute_process(${quietly} COMMAND ${CMAKE_COMMAND} -S "${source}" -B "${source}/out"
    -G "${CMAKE_GENERATOR}" "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}"
    "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}" -DCMAKE_CXX_STANDARD=20
    -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DBUILD_TESTING=OFF
    -DABSL_PROPAGATE_CXX_STD=ON -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_INSTALL_RPATH=$ORIGIN)
  execute_process(${quietly}
    COMMAND ${CMAKE_COMMAND} --build "${source}/out" --config Release --parallel ${cores})
  execute_process(${quietly}
    COMMAND ${CMAKE_COMMAND} --install "${source}/out" --config Release --prefix "${prefix}")
endfunction()

function(_absl_fetch work)
  graphlease_unpack_conda_package(libabseil=${_absl_pinned_version} "${work}/conda")
  if(EXISTS "${work}/conda/include/absl")
    file(RENAME "${work}/conda" "${work}/result")
    return()
  endif()
  graphlease_unpack_archive(
    https://github.com/abseil/abseil-cpp/archive/refs/tags/${_absl_pinned_version}.tar.gz
    "${work}" SHA256 ${_absl_source_hash})
  if(EXISTS "${work}/abseil-cpp-${_absl_pinned_version}")
    _absl_build("${work}/abseil-cpp-${_absl_pinned_version}" "${work}/result")
  endif()
endfunction()

# Sets `result` to Abseil's targets of that TYPE which `targets` link, directly
# or not.
function(graphlease_abseil_libraries targets wanted_type result)
  set(seen "")
  set(libraries "")
  while(targets)
    list(POP_FRONT targets target)
    if(target IN_LIST seen OR NOT TARGET ${target})
      continue()
    endif()
    list(APPEND seen ${target})
    get_target_property(type ${target} TYPE)
    if(target MATCHES "^absl::" AND type STREQUAL wanted_type)
      list(APPEND libraries ${target})
    endif()
    get_target_property(own ${target} LINK_LIBRARIES)
    get_target_property(passed_on ${target} INTERFACE_LINK_LIBRARIES)
    string(REGEX MATCHALL "(absl::|graphlease_)[a-z0-9_]+" linked "${own};${passed_on}")
    list(APPEND targets ${linked})
  endwhile()
  set(${result} ${libraries} PARENT_SCOPE)
endfunction()

# An Abseil that the including project builds is static by default, and goes into
# our shared libraries.
function(_absl_make_position_independent)
  graphlease_abseil_libraries(
    "graphlease_core;graphlease_ops;graphlease_testing;graphlease_ort_plugin" STATIC_LIBRARY libraries)
  foreach(library IN LISTS libraries)
    get_target_property(built ${library} ALIASED_TARGET)
    if(built)
      set_property(TARGET ${built} PROPERTY POSITION_INDEPENDENT_CODE ON)
    endif()
  endforeach()
endfunction()
cmake_language(DEFER CALL _absl_make_position_independent)

if(NOT TARGET absl::status)
  find_package(absl CONFIG QUIET)
endif()
if(NOT TARGET absl::status)
  set(_absl_prefix "${GRAPHLEASE_CACHE_DIR}/abseil-${_absl_pinned_version}")
  graphlease_fetch_once("${_absl_prefix}" _absl_fetch)
  find_package(absl CONFIG QUIET PATHS "${_absl_prefix}" NO_DEFAULT_PATH)
endif()
if(NOT TARGET absl::status)
  message(FATAL_ERROR "Abseil is not installed and could not be downloaded. Install 20220623 or "
    "later (Debian and Ubuntu: libabsl-dev), or set absl_ROOT to where it is.")
endif()
