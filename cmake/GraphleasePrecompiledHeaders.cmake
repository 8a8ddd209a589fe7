# Most of the time of a small file goes into parsing the same headers. Include
# this once the targets exist.

# graphlease_precompile(<target> <header>...), if this build has the target.
function(graphlease_precompile target)
  if(TARGET ${target})
    list(TRANSFORM ARGN REPLACE "^<(.*)>$" "<\\1$<ANGLE-R>")
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${ARGN}>")
  endif()
endfunction()

set(common ${CMAKE_CURRENT_LIST_DIR}/precompiled.h <cuda.h> <cuda_runtime_api.h>)
graphlease_precompile(graphlease_sim_driver
  <condition_variable> <functional> <map> <memory> <mutex> <thread> <cuda.h> <cuda_runtime_api.h>)
graphlease_precompile(graphlease_contract_suite ${common} <gmock/gmock.h>)
graphlease_precompile(kernels_gpu_test ${common} <random> <gmock/gmock.h>)
graphlease_precompile(model_test ${CMAKE_CURRENT_LIST_DIR}/precompiled.h <gmock/gmock.h>)

# ccache skips a file with a precompiled header, and the package and the wheel take
# these objects from it.
if(GRAPHLEASE_PRECOMPILE_LIBRARIES OR NOT (PROJECT_IS_TOP_LEVEL OR CMAKE_CXX_COMPILER_LAUNCHER))
  foreach(library IN ITEMS core_objects kernels executor ort_objects)
    graphlease_precompile(graphlease_${library} ${common})
  endforeach()
endif()
