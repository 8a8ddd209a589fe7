# Instruments the whole build. The presets `asan` and `tsan` set this.

set(GRAPHLEASE_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")
if(NOT GRAPHLEASE_SANITIZERS)
  return()
endif()

set(flags -fsanitize=${GRAPHLEASE_SANITIZERS} -fno-sanitize-recover=all -g1)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
add_link_options(-fsanitize=${GRAPHLEASE_SANITIZERS})
