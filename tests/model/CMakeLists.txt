add_library(graphlease_plan_interpreter STATIC interpreter.cc plan_contract.cc)
graphlease_configure_target(graphlease_plan_interpreter)
target_link_libraries(graphlease_plan_interpreter PUBLIC graphlease_model PRIVATE absl::strings)

graphlease_add_test(model_test
  SOURCES
    encoder.cc
    lowering_test.cc
    number_test.cc
    planner_test.cc
    random_graph_test.cc
    rewrites_test.cc
    test_graph.cc
    view_test.cc
  LIBRARIES graphlease_plan_interpreter absl::strings GTest::gtest_main)
