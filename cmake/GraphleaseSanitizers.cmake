# Instruments the whole build. The presets `asan` and `tsan` set this.

set(GRAPHLEASE_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")
if(NOT GRAPHLEASE_SANITIZERS)
  return()
endif()

set(flags -fsanitize=${GRAPHLEASE_SANITIZERS} -fno-sanitize-recover=all -g1)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
add_link_options(-fsanitize=${GRAPHLEASE_SANITIZERS})

# Unoptimized, most of the time goes into parsing the same headers.
function(graphlease_precompile_for_sanitizers)
  set(common <functional> <map> <memory> <mutex> <thread> <cuda.h> <cuda_runtime_api.h>)
  set(abseil <absl/status/statusor.h> <absl/strings/str_cat.h>)
  target_precompile_headers(graphlease_core_objects PRIVATE ${common} ${abseil})
  if(GRAPHLEASE_BUILD_TESTS)
    target_precompile_headers(graphlease_sim_driver PRIVATE ${common} <condition_variable>)
    target_precompile_headers(graphlease_contract_suite PRIVATE
      ${common} ${abseil} <gmock/gmock.h>)
  endif()
endfunction()
cmake_language(DEFER CALL graphlease_precompile_for_sanitizers)
