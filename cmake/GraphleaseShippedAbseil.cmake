# Describes and installs the Abseil of this build, for hosts that have none.

# Installs the libraries that `targets` need into `destination`, under the names
# that the loader asks for. A static Abseil is inside our libraries already.
function(graphlease_install_abseil_libraries targets destination)
  graphlease_abseil_libraries("${targets}" SHARED_LIBRARY libraries)
  foreach(library IN LISTS libraries)
    install(CODE "
      file(REAL_PATH \"$<TARGET_FILE:${library}>\" library)
      file(INSTALL \"\${library}\" RENAME $<TARGET_SONAME_FILE_NAME:${library}>
        DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${destination}\")" COMPONENT core)
  endforeach()
endfunction()

# Abseil is under the same licence as graphlease.
function(graphlease_install_abseil_licence destination)
  install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${destination}
    RENAME LICENSE.abseil COMPONENT core)
endfunction()

# Sets `folder` to the one that holds absl/, and `namespace` to the inline
# namespace of that Abseil, which stands for its binary interface.
function(graphlease_describe_abseil folder namespace)
  get_target_property(hints absl::status INTERFACE_INCLUDE_DIRECTORIES)
  string(REGEX REPLACE "\\$<BUILD_INTERFACE:([^>]*)>" "\\1" hints "${hints}")
  find_path(abseil_headers absl/base/options.h HINTS ${hints} REQUIRED NO_CACHE NO_DEFAULT_PATH)
  file(STRINGS ${abseil_headers}/absl/base/options.h line
    REGEX "^#define ABSL_OPTION_INLINE_NAMESPACE_NAME ")
  string(REGEX MATCH "[^ ]+$" name "${line}")
  set(${folder} ${abseil_headers} PARENT_SCOPE)
  set(${namespace} ${name} PARENT_SCOPE)
endfunction()
