cmake_minimum_required(VERSION 3.25)
project(graphlease VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "Records GPU work on a leased CUDA stream into CUDA graphs, and replays it")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set_property(CACHE CMAKE_BUILD_TYPE PROPERTY VALUE Release)
endif()

find_package(CUDAToolkit 13.0 REQUIRED)
find_package(Threads REQUIRED)
# Only users of graphlease::testing need it, and they may bring their own.
if(NOT TARGET GTest::gtest)
  find_package(GTest CONFIG QUIET)
endif()

set(has_cublas OFF)
if(TARGET CUDA::cublas)
  set(has_cublas ON)
endif()
option(GRAPHLEASE_BUILD_OPS "Build graphlease::ops, which needs cuBLAS" ${has_cublas})
option(GRAPHLEASE_BUILD_PLUGIN "Build the ONNX Runtime plugin" ${PROJECT_IS_TOP_LEVEL})
option(GRAPHLEASE_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(GRAPHLEASE_BUILD_SAMPLES "Build the samples" ${PROJECT_IS_TOP_LEVEL})
option(GRAPHLEASE_INSTALL "Add graphlease to `cmake --install`" ${PROJECT_IS_TOP_LEVEL})
option(GRAPHLEASE_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GraphleaseAbseil)
include(GraphleaseTargets)
include(GraphleaseInstall)
include(GraphleaseSanitizers)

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

if(SKBUILD)
  graphlease_install_wheel()
elseif(GRAPHLEASE_INSTALL)
  graphlease_install_package()
endif()
