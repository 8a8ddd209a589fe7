# Built once for graphlease::ops and the kernels, so that the plugin needs no second
# shared library of ours.
add_library(graphlease_cublas_objects OBJECT cublas_library.cc cublas_product.cc)
graphlease_configure_target(graphlease_cublas_objects)
target_link_libraries(graphlease_cublas_objects PRIVATE graphlease_core absl::strings)

if(GRAPHLEASE_BUILD_OPS)
  add_library(graphlease_ops SHARED
    handle.cc public_matmul.cc $<TARGET_OBJECTS:graphlease_cublas_objects>)
  add_library(graphlease::ops ALIAS graphlease_ops)
  graphlease_configure_target(graphlease_ops)
  set_target_properties(graphlease_ops PROPERTIES
    EXPORT_NAME ops VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  target_link_libraries(graphlease_ops
    PUBLIC graphlease_core CUDA::cublas
    PRIVATE absl::strings ${CMAKE_DL_LIBS})
  graphlease_export_symbols(graphlease_ops PUBLIC "graphlease::ops::*")
  graphlease_install_library(graphlease_ops ops)
endif()
