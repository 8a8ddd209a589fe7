# Stands in for the CUDA runtime, and so exports its symbols.
file(GLOB sources CONFIGURE_DEPENDS api/*.cc machine/*.cc)
add_library(graphlease_sim_driver OBJECT ${sources} simulator.cc)
graphlease_configure_target(graphlease_sim_driver)
set_target_properties(graphlease_sim_driver PROPERTIES CXX_VISIBILITY_PRESET default)
target_include_directories(graphlease_sim_driver SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_include_directories(graphlease_sim_driver SYSTEM PRIVATE ${GRAPHLEASE_CUPTI_INCLUDE_DIR})
target_link_libraries(graphlease_sim_driver PUBLIC absl::function_ref Threads::Threads)
# It never yields a timing, so a quick build matters more than quick code.
target_compile_options(graphlease_sim_driver PRIVATE -O0)

# A shared library like the real core, so that the guard wraps only the
# program's own calls of cudaStreamDestroy.
add_library(graphlease_core_on_sim SHARED)
target_link_libraries(graphlease_core_on_sim
  PRIVATE graphlease_core_objects graphlease_sim_driver
  PUBLIC absl::status absl::statusor absl::strings Threads::Threads)
target_include_directories(graphlease_core_on_sim PUBLIC
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(graphlease_core_on_sim SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_options(graphlease_core_on_sim PRIVATE LINKER:-z,nodelete)

# Link this in place of graphlease::graphlease and the CUDA runtime.
add_library(graphlease_simulated INTERFACE)
add_dependencies(graphlease_simulated graphlease_guard)
target_link_libraries(graphlease_simulated INTERFACE
  $<TARGET_OBJECTS:graphlease_guard> graphlease_core_on_sim)
target_link_options(graphlease_simulated INTERFACE LINKER:${GRAPHLEASE_GUARD_FLAGS})

add_library(graphlease_sim_test_main STATIC test_main.cc)
graphlease_configure_target(graphlease_sim_test_main)
target_link_libraries(graphlease_sim_test_main PUBLIC GTest::gtest graphlease_simulated)

# What only the simulator can show. The fixtures are those of tests/core/contract.
graphlease_add_test(sim_test
  SOURCES devices_test.cc fractional_gpu_test.cc injected_failures_test.cc
          simulator_test.cc
  LIBRARIES graphlease_contract_fixtures graphlease_contract_sim_backend
            graphlease_sim_test_main)
