# The Python tests beside this file need no building.

graphlease_add_test(plugin_sim_test
  SOURCES block_cache_test.cc stream_registry_test.cc
          ${PROJECT_SOURCE_DIR}/plugin/device/leased_stream.cc
          ${PROJECT_SOURCE_DIR}/plugin/device/stream_registry.cc
  LIBRARIES graphlease_block_cache graphlease_sim_test_main)

add_library(graphlease_scaling_session OBJECT scaling_session.cc)
graphlease_configure_target(graphlease_scaling_session)
target_compile_options(graphlease_scaling_session PRIVATE -O0)
target_link_libraries(graphlease_scaling_session PUBLIC OnnxRuntime::Headers ${CMAKE_DL_LIBS})

graphlease_add_test(plugin_gpu_test
  SOURCES cuda_provider_test.cc teardown_test.cc
  LIBRARIES graphlease_contract_gpu_backend graphlease_gpu_test_main
            graphlease_scaling_session
  LABELS gpu)
add_dependencies(plugin_gpu_test graphlease_ort_plugin)

# The plugin relinked to the simulator, which comes first and so stands in for
# the core and the CUDA runtime. Both products stay out of bin/ and lib/, and so
# out of the bundle.
add_library(graphlease_ort_on_sim MODULE $<TARGET_OBJECTS:graphlease_ort_objects>)
target_link_libraries(graphlease_ort_on_sim PRIVATE
  graphlease_core_on_sim graphlease_block_cache graphlease_executor)
target_link_options(graphlease_ort_on_sim PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/plugin/exports.map
  LINKER:--as-needed LINKER:--wrap=_Znwm)

graphlease_add_test(simulated_plugin_test
  SOURCES simulated_test.cc
  LIBRARIES graphlease_scaling_session graphlease_sim_test_main)
add_dependencies(simulated_plugin_test graphlease_ort_on_sim)
target_link_options(simulated_plugin_test PRIVATE LINKER:--export-dynamic-symbol=__wrap__Znwm)
set_target_properties(graphlease_ort_on_sim simulated_plugin_test PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
