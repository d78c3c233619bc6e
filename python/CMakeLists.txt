find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
# With nanobind's own code in a package apart, one wheel serves every Python.
if(SKBUILD)
  set(backend BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(spmdcheck_python NB_SUPPRESS_WARNINGS ${backend} ${sources})
spmdcheck_warnings(spmdcheck_python)
spmdcheck_link_whole(spmdcheck_python)
set(package "${CMAKE_CURRENT_BINARY_DIR}/spmdcheck")
set_target_properties(spmdcheck_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}")

if(SKBUILD)
  include(../cmake/wheel.cmake)
else()
  # The package as a wheel has it, made of links, for PYTHONPATH.
  file(MAKE_DIRECTORY "${package}")
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/spmdcheck" spmdcheck/*)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/spmdcheck/${entry}" "${package}/${entry}" SYMBOLIC)
  endforeach()
  file(CREATE_LINK "${PROJECT_BINARY_DIR}/spmdcheck" "${package}/spmdcheck" SYMBOLIC)
endif()
