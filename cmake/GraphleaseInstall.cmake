# What `cmake --install`, CPack and the wheel (SKBUILD) hold: docs/install.md.

include(CMakePackageConfigHelpers)
include(GraphleaseShippedAbseil)

if(GRAPHLEASE_INSTALL AND NOT SKBUILD)
  include(GNUInstallDirs)
  # Apart, so that no other program on the machine picks up our Abseil.
  set(_graphlease_private_dir ${CMAKE_INSTALL_LIBDIR}/graphlease)
  set(_graphlease_config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/graphlease)
endif()
set(_graphlease_wheel_dir graphlease/lib)

# Makes a shared library part of a component: core, ops, testing or ort_plugin.
function(graphlease_install_library target component)
  if(NOT GRAPHLEASE_INSTALL OR (SKBUILD AND NOT component MATCHES "^(core|ort_plugin)$"))
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY GRAPHLEASE_INSTALLED_LIBRARIES ${target})
  # A RUNPATH serves only direct dependencies, and Abseil's libraries have none
  # with which to find each other. So ours name them all.
  target_link_options(${target} PRIVATE LINKER:--no-as-needed LINKER:--enable-new-dtags)
  if(SKBUILD)
    # A wheel cannot hold links, so the file takes its SONAME.
    set_property(TARGET ${target} PROPERTY VERSION)
    set_property(TARGET ${target} PROPERTY INSTALL_RPATH
      $ORIGIN $ORIGIN/../../nvidia/cu13/lib $ORIGIN/../../nvidia/cuda_runtime/lib
      $ORIGIN/../../nvidia/cublas/lib $ORIGIN/../../nvidia/cudnn/lib)
    install(TARGETS ${target} LIBRARY DESTINATION ${_graphlease_wheel_dir} NAMELINK_SKIP)
    return()
  endif()
  # A program with the static CUDA runtime does not find the shared one for us.
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH
    $ORIGIN $ORIGIN/graphlease ${CUDAToolkit_LIBRARY_DIR})
  install(TARGETS ${target} EXPORT graphlease-${component} COMPONENT ${component}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT graphlease-${component} NAMESPACE graphlease::
    DESTINATION ${_graphlease_config_dir} COMPONENT ${component})
endfunction()

# Installs the interface library `target`, which links the one object of `guard`.
function(graphlease_install_guard target guard)
  if(NOT GRAPHLEASE_INSTALL OR SKBUILD)
    return()
  endif()
  install(FILES $<TARGET_OBJECTS:${guard}> DESTINATION ${_graphlease_private_dir}
    RENAME guard.o COMPONENT core)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  set_property(TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES
    $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${_graphlease_private_dir}/guard.o> ${libraries})
  install(TARGETS ${target} EXPORT graphlease-core)
endfunction()

# The rest of the wheel, once its libraries are known.
function(graphlease_install_wheel)
  get_property(libraries GLOBAL PROPERTY GRAPHLEASE_INSTALLED_LIBRARIES)
  graphlease_install_abseil_libraries("${libraries}" ${_graphlease_wheel_dir})
  graphlease_install_abseil_licence(${_graphlease_wheel_dir})
endfunction()

# The rest of the CMake package, once its libraries are known.
function(graphlease_install_package)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/graphlease TYPE INCLUDE COMPONENT core)
  install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/graphlease
    COMPONENT core)
  graphlease_install_abseil_licence(${CMAKE_INSTALL_DATADIR}/doc/graphlease)

  get_property(libraries GLOBAL PROPERTY GRAPHLEASE_INSTALLED_LIBRARIES)
  graphlease_install_abseil_libraries("${libraries}" ${_graphlease_private_dir})
  graphlease_describe_abseil(abseil_headers abseil_namespace)
  install(DIRECTORY ${abseil_headers}/absl DESTINATION ${_graphlease_private_dir}/include
    COMPONENT core)

  set(config ${PROJECT_BINARY_DIR}/package/graphlease-config.cmake)
  set(version ${PROJECT_BINARY_DIR}/package/graphlease-config-version.cmake)
  configure_package_config_file(${PROJECT_SOURCE_DIR}/cmake/graphlease-config.cmake.in ${config}
    INSTALL_DESTINATION ${_graphlease_config_dir} PATH_VARS _graphlease_private_dir
    NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
  write_basic_package_version_file(${version} COMPATIBILITY SameMajorVersion)
  install(FILES ${config} ${version} DESTINATION ${_graphlease_config_dir} COMPONENT core)

  file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  cmake_path(GET CUDAToolkit_LIBRARY_DIR FILENAME cuda_lib)
  cmake_path(GET CUDAToolkit_LIBRARY_DIR PARENT_PATH cuda_dir)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/graphlease.pc.in package/graphlease.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/graphlease.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT core)

  if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR TGZ)
    set(CPACK_PACKAGE_FILE_NAME graphlease-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
    set(CPACK_STRIP_FILES ON)
    include(CPack)
  endif()
endfunction()
