add_library(graphlease_plan_interpreter STATIC image_reference.cc interpreter.cc plan_contract.cc)
graphlease_configure_target(graphlease_plan_interpreter)
target_link_libraries(graphlease_plan_interpreter PUBLIC graphlease_model PRIVATE absl::strings)

file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
graphlease_add_test(model_test
  SOURCES ${sources} encoder.cc growing_decoder.cc test_graph.cc
  LIBRARIES graphlease_plan_interpreter graphlease_test_heap absl::strings
            GTest::gtest_main)

add_executable(operator_table operator_table.cc)
graphlease_configure_target(operator_table)
target_link_libraries(operator_table PRIVATE graphlease_model absl::strings)
add_test(NAME operator_table_is_current
  COMMAND sh -c "\"$0\" | diff -u \"$1\" -"
    $<TARGET_FILE:operator_table> ${PROJECT_SOURCE_DIR}/docs/operators.md)
