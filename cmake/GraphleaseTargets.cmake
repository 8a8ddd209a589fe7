# Settings that every graphlease target shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Gives `target` the project's include paths and warnings.
function(graphlease_configure_target target)
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xcompiler=-Wall>")
  set_target_properties(${target} PROPERTIES
    COMPILE_WARNING_AS_ERROR ${GRAPHLEASE_WARNINGS_AS_ERRORS})
endfunction()

# graphlease_export_symbols(<target> PUBLIC <pattern>... [PRIVATE <pattern>...] [C <pattern>...])
# A shared library exports only the C++ names that match. The private ones are
# for our other libraries of this very release, which the loader then checks.
function(graphlease_export_symbols target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PUBLIC;PRIVATE;C")
  # Of the patterns that match a name, the linker takes the last.
  set(script "")
  if(arg_PRIVATE)
    set(script "GRAPHLEASE_PRIVATE_${PROJECT_VERSION} {\n  global: extern \"C++\" { ${arg_PRIVATE}; };\n};\n")
  endif()
  # Its structs carry their sizes, so a program keeps working with later releases.
  if(arg_C)
    string(APPEND script "GRAPHLEASE_C_1 {\n  global: ${arg_C};\n};\n")
  endif()
  # A minor release may grow a struct, which a program built before would overrun.
  set(public GRAPHLEASE_${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  string(APPEND script
    "${public} {\n  global: extern \"C++\" { ${arg_PUBLIC}; };\n  local: *;\n};\n")
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${path} CONTENT "${script}")
  target_link_options(${target} PRIVATE LINKER:--version-script=${path})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${path})
endfunction()

# graphlease_add_test(<name> SOURCES <file>... LIBRARIES <target>... [LABELS <label>...])
# A GoogleTest program. One of LIBRARIES supplies main().
function(graphlease_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LABELS")
  add_executable(${name} ${arg_SOURCES})
  graphlease_configure_target(${name})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest)
  # Optimizing GoogleTest's macros doubles the build time and gains nothing.
  target_compile_options(${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-O0>" "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-O0>")
  add_test(NAME ${name} COMMAND ${name})
  list(APPEND arg_LABELS googletest)
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" SKIP_RETURN_CODE 77)
endfunction()
