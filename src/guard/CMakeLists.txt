add_library(graphlease_guard OBJECT guard.cc)
graphlease_configure_target(graphlease_guard)
target_link_libraries(graphlease_guard PRIVATE graphlease_core)
# CUPTI and C programs call through it, and neither unwinds.
target_compile_options(graphlease_guard PRIVATE -fno-exceptions)

# GRAPHLEASE_GUARD_FLAGS: what the linker needs to send each call to the guard.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS calls.inc)
file(STRINGS calls.inc calls REGEX "^(RUNTIME|DRIVER)")
set(flags --wrap=cudaStreamDestroy)
foreach(call IN LISTS calls)
  string(REGEX MATCH "\\(([A-Za-z0-9_]+),( (ptsz|ptds))?" match "${call}")
  string(APPEND flags ",--wrap=${CMAKE_MATCH_1}")
  if(CMAKE_MATCH_3)
    string(APPEND flags ",--wrap=${CMAKE_MATCH_1}_${CMAKE_MATCH_3}")
  endif()
endforeach()
set(GRAPHLEASE_GUARD_FLAGS ${flags} CACHE INTERNAL "")

# The guard is linked as an object file: from an archive, --wrap would depend
# on the link order.
add_library(graphlease INTERFACE)
add_library(graphlease::graphlease ALIAS graphlease)
add_dependencies(graphlease graphlease_guard)
target_link_libraries(graphlease INTERFACE
  $<BUILD_INTERFACE:$<TARGET_OBJECTS:graphlease_guard>> graphlease_core)
string(REPLACE "," "$<COMMA>" flags ${flags})
target_link_options(graphlease INTERFACE $<HOST_LINK:LINKER:${flags}>)
graphlease_install_guard(graphlease graphlease_guard)
