if(GRAPHLEASE_BUILD_OPS)
  add_executable(quickstart quickstart/quickstart.cu)
  graphlease_configure_target(quickstart)
  target_link_libraries(quickstart PRIVATE graphlease::graphlease graphlease::ops)
endif()

if(GRAPHLEASE_BUILD_PLUGIN)
  find_package(OnnxRuntimeHeaders REQUIRED)
  add_executable(embeddings embeddings/embeddings.cc)
  graphlease_configure_target(embeddings)
  target_link_libraries(embeddings PRIVATE
    graphlease::graphlease OnnxRuntime::Headers ${CMAKE_DL_LIBS})
endif()
