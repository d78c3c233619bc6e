find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(spmdcheck_python NB_SUPPRESS_WARNINGS ${sources})
spmdcheck_warnings(spmdcheck_python)
spmdcheck_link_whole(spmdcheck_python)
set(package "${CMAKE_CURRENT_BINARY_DIR}/spmdcheck")
set_target_properties(spmdcheck_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}")

if(SKBUILD)
  set_target_properties(spmdcheck_python spmdcheck_cli PROPERTIES INSTALL_RPATH "$ORIGIN")
  # A RUNPATH would hide the interpreter's own folders. In a conda environment the system's libstdc++ would then be
  # loaded, and PyTorch needs the newer one there.
  target_link_options(spmdcheck_python PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS spmdcheck_python spmdcheck_cli DESTINATION spmdcheck COMPONENT python)
  # So that a wheel needs only the C and C++ runtimes.
  foreach(library fmt::fmt pugixml::shared)
    if(TARGET ${library})
      get_target_property(type ${library} TYPE)
    endif()
    if(TARGET ${library} AND type STREQUAL "SHARED_LIBRARY")
      install(FILES "$<TARGET_FILE:${library}>" DESTINATION spmdcheck RENAME "$<TARGET_SONAME_FILE_NAME:${library}>"
              COMPONENT python)
    endif()
  endforeach()
  # Z3 has no CMake package, and so no target that knows its name at run time.
  install(CODE "
    file(GET_RUNTIME_DEPENDENCIES EXECUTABLES \"$<TARGET_FILE:spmdcheck_cli>\" RESOLVED_DEPENDENCIES_VAR z3
         PRE_INCLUDE_REGEXES ^libz3 PRE_EXCLUDE_REGEXES .)
    file(INSTALL \${z3} DESTINATION \"\${CMAKE_INSTALL_PREFIX}/spmdcheck\" FOLLOW_SYMLINK_CHAIN)" COMPONENT python)
else()
  # The package as a wheel has it, made of links, for PYTHONPATH.
  file(MAKE_DIRECTORY "${package}")
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/spmdcheck" spmdcheck/*)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/spmdcheck/${entry}" "${package}/${entry}" SYMBOLIC)
  endforeach()
  file(CREATE_LINK "${PROJECT_BINARY_DIR}/spmdcheck" "${package}/spmdcheck" SYMBOLIC)
endif()
