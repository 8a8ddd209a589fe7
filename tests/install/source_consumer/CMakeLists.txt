# A user's project that builds graphlease itself. The test copies probe.cc in.

cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)
add_executable(app probe.cc)

include(FetchContent)
FetchContent_Declare(graphlease GIT_REPOSITORY ${GRAPHLEASE_URL} GIT_TAG main)
FetchContent_MakeAvailable(graphlease)
target_link_libraries(app PRIVATE graphlease::graphlease)

# As a GoogleTest fetched after graphlease does. It fails if ours is visible here.
add_library(gtest INTERFACE)
add_library(GTest::gtest ALIAS gtest)
