# A user's project on the installed package. The test copies the sources in.

cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX CUDA)

find_package(graphlease 0.2 REQUIRED COMPONENTS ops)
add_executable(quickstart quickstart.cu)
target_link_libraries(quickstart PRIVATE graphlease::graphlease graphlease::ops)

find_package(graphlease REQUIRED COMPONENTS testing ort_plugin)
add_executable(teardown_order_test teardown_order_test.cc)
target_link_libraries(teardown_order_test PRIVATE graphlease::testing)
file(GENERATE OUTPUT plugin_path CONTENT $<TARGET_FILE:graphlease::ort_plugin>)

add_library(probe OBJECT probe.cc)
target_link_libraries(probe PRIVATE graphlease::core)
add_executable(probe_shared_runtime $<TARGET_OBJECTS:probe>)
target_link_libraries(probe_shared_runtime PRIVATE graphlease::graphlease)
add_executable(probe_static_runtime $<TARGET_OBJECTS:probe>)
target_link_libraries(probe_static_runtime PRIVATE CUDA::cudart_static graphlease::graphlease)
