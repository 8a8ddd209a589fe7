foreach(sample buckets decode validation)
  add_executable(${sample} ${sample}/${sample}.cu)
  graphlease_configure_target(${sample})
  target_link_libraries(${sample} PRIVATE graphlease::graphlease)
endforeach()

# Its Makefile builds it outside this project.
add_executable(engine make_engine/engine.cu)
graphlease_configure_target(engine)
target_link_libraries(engine PRIVATE graphlease::graphlease)

add_executable(teardown_order teardown_order/teardown_order.cc)
graphlease_configure_target(teardown_order)
target_link_libraries(teardown_order PRIVATE graphlease::graphlease)

if(GRAPHLEASE_BUILD_TESTS)
  graphlease_add_test(teardown_order_test
    SOURCES teardown_order/teardown_order_test.cc
    LIBRARIES graphlease::testing
    LABELS gpu)
endif()

if(GRAPHLEASE_BUILD_OPS)
  add_executable(quickstart quickstart/quickstart.cu)
  graphlease_configure_target(quickstart)
  target_link_libraries(quickstart PRIVATE graphlease::graphlease graphlease::ops)

  add_executable(pipeline pipeline/pipeline.cu)
  graphlease_configure_target(pipeline)
  target_link_libraries(pipeline PRIVATE graphlease::graphlease graphlease::ops)
endif()

if(GRAPHLEASE_BUILD_PLUGIN)
  find_package(OnnxRuntimeHeaders REQUIRED)
  add_executable(embeddings embeddings/embeddings.cc)
  graphlease_configure_target(embeddings)
  target_link_libraries(embeddings PRIVATE
    graphlease::graphlease OnnxRuntime::Headers ${CMAKE_DL_LIBS})
endif()
