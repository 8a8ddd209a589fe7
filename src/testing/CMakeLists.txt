# The audit stands alone so that the simulator's tests can link it.
add_library(graphlease_audit_objects OBJECT audit.cc ../base/messages.cc)
graphlease_configure_target(graphlease_audit_objects)
target_include_directories(graphlease_audit_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(graphlease_audit_objects PUBLIC
  absl::status absl::statusor absl::strings absl::cord)

# GoogleTest has no stable binary interface, so only the headers use it.
add_library(graphlease_testing SHARED stream_hold.cc $<TARGET_OBJECTS:graphlease_audit_objects>)
add_library(graphlease::testing ALIAS graphlease_testing)
graphlease_configure_target(graphlease_testing)
set_target_properties(graphlease_testing PROPERTIES
  EXPORT_NAME testing VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_libraries(graphlease_testing
  PUBLIC graphlease_core
  PRIVATE absl::strings absl::cord
  INTERFACE graphlease GTest::gtest)
# The public headers call these.
graphlease_export_symbols(graphlease_testing PUBLIC "graphlease::internal::*")
graphlease_install_library(graphlease_testing testing)
