cmake_minimum_required(VERSION 3.25)
project(graphlease VERSION 0.1.0 LANGUAGES CXX)

option(GRAPHLEASE_BUILD_OPS "Build graphlease::ops, which needs cuBLAS" ON)
option(GRAPHLEASE_BUILD_PLUGIN "Build the ONNX Runtime plugin" ${PROJECT_IS_TOP_LEVEL})
option(GRAPHLEASE_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(GRAPHLEASE_BUILD_SAMPLES "Build the samples" ${PROJECT_IS_TOP_LEVEL})
option(GRAPHLEASE_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GraphleaseTargets)
include(GraphleaseSanitizers)

find_package(CUDAToolkit 13.0 REQUIRED)
find_package(absl REQUIRED)
find_package(Threads REQUIRED)

# The core has no kernels, so its users need no CUDA compiler on our account.
if(GRAPHLEASE_BUILD_PLUGIN OR GRAPHLEASE_BUILD_TESTS OR GRAPHLEASE_BUILD_SAMPLES)
  include(GraphleaseCudaLanguage)
endif()

add_subdirectory(src)
if(GRAPHLEASE_BUILD_PLUGIN)
  add_subdirectory(plugin)
endif()
if(GRAPHLEASE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(GRAPHLEASE_BUILD_SAMPLES)
  add_subdirectory(samples)
endif()
