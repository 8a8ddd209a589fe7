# Most of the time of a small file goes into parsing the same headers. Include
# this once the targets exist.
#
# ccache and clang-tidy cannot use a precompiled header, so it is only for builds
# that have neither: those with sanitizers, and those inside another project.

if(NOT GRAPHLEASE_SANITIZERS AND (PROJECT_IS_TOP_LEVEL OR CMAKE_CXX_COMPILER_LAUNCHER))
  return()
endif()

set(common <functional> <map> <memory> <mutex> <thread> <cuda.h> <cuda_runtime_api.h>)
set(abseil <absl/status/statusor.h> <absl/strings/str_cat.h>)
target_precompile_headers(graphlease_core_objects PRIVATE ${common} ${abseil})
if(GRAPHLEASE_BUILD_TESTS)
  target_precompile_headers(graphlease_sim_driver PRIVATE ${common} <condition_variable>)
  target_precompile_headers(graphlease_contract_suite PRIVATE ${common} ${abseil} <gmock/gmock.h>)
endif()
