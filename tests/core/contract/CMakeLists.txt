# One suite, compiled once and linked twice: to the simulator and to CUDA. The
# tests under cuda/ check CUDA itself, which keeps the simulator honest.

# Objects that may call CUDA without deciding which one they get.
function(graphlease_add_contract_objects name)
  add_library(${name} OBJECT ${ARGN})
  graphlease_configure_target(${name})
  target_include_directories(${name} SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${name} PUBLIC absl::status absl::statusor GTest::gmock GTest::gtest)
  target_compile_options(${name} PRIVATE -O0)
endfunction()

graphlease_add_contract_objects(graphlease_contract_fixtures
  cuda_objects.cc
  fixtures.cc)
graphlease_add_contract_objects(graphlease_contract_sim_backend
  backend/sim_backend.cc)
graphlease_add_contract_objects(graphlease_contract_gpu_backend
  backend/gpu_backend.cc)
add_library(graphlease_contract_gpu_kernels STATIC backend/gpu_kernels.cu)
graphlease_configure_target(graphlease_contract_gpu_kernels)
target_link_libraries(graphlease_contract_gpu_backend PUBLIC
  graphlease_contract_gpu_kernels graphlease::testing)
file(GLOB sources CONFIGURE_DEPENDS *_test.cc cuda/*_test.cc)
list(FILTER sources EXCLUDE REGEX "gpu_only_test")
graphlease_add_contract_objects(graphlease_contract_suite ${sources})

graphlease_add_test(contract_sim_test
  LIBRARIES graphlease_contract_suite graphlease_contract_fixtures
            graphlease_contract_sim_backend graphlease_sim_test_main)

graphlease_add_test(contract_gpu_test
  SOURCES gpu_only_test.cc
  LIBRARIES graphlease_contract_suite graphlease_contract_fixtures
            graphlease_contract_gpu_backend graphlease_gpu_test_main
  LABELS gpu)

# Checked by compiling, and never linked.
graphlease_add_contract_objects(graphlease_compile_checks compile_errors.cc recorder_reach.cc)
set(includes $<TARGET_PROPERTY:graphlease_compile_checks,INCLUDE_DIRECTORIES>)
add_test(NAME compile_errors
  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/check_compile_errors.py
          ${CMAKE_CURRENT_SOURCE_DIR}/compile_errors.cc
          ${CMAKE_CXX_COMPILER} -std=c++20 "-I$<JOIN:${includes},;-I>"
  COMMAND_EXPAND_LISTS)
