# Files and modules that travel inside a library, so that the program is one file that runs from anywhere.
# A folder calls `embed` and `add_module`, and then `add_resources` once.

macro(embed name path)
  string(MAKE_C_IDENTIFIER "spmdcheck_resource_${name}" symbol)
  string(APPEND embeds "EMBED(${symbol}, \"${path}\")\n")
  string(APPEND entries "      {\"${name}\", {${symbol}_begin, ${symbol}_end}},\n")
  list(APPEND embedded "${path}")
endmacro()

set(no_coverage $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize-coverage=inline-8bit-counters>)
# A module is loaded on demand, so the program starts without the libraries that the module needs.
# Sanitizers are kept out of modules: a user's kernel links to the emulator, and has none.
macro(add_module name)
  add_library(spmdcheck_module_${name} SHARED ${ARGN})
  set_target_properties(spmdcheck_module_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "$<1:${CMAKE_CURRENT_BINARY_DIR}>" OUTPUT_NAME "spmdcheck_${name}" DEBUG_POSTFIX ""
    CXX_STANDARD 20)
  target_include_directories(spmdcheck_module_${name} PRIVATE "${SPMDCHECK_INCLUDE_DIR}")
  target_compile_options(spmdcheck_module_${name} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-O2 -fno-sanitize=all ${no_coverage} -fno-semantic-interposition -fno-plt>
    # CMake 3.25 does not know C++20 for CUDA.
    $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
  target_link_options(spmdcheck_module_${name} PRIVATE $<HOST_LINK:-fno-sanitize=all> LINKER:-Bsymbolic)
  spmdcheck_warnings(spmdcheck_module_${name})
  embed(${name} "${CMAKE_CURRENT_BINARY_DIR}/libspmdcheck_${name}.so")
  list(APPEND modules spmdcheck_module_${name})
endmacro()

# Gives spmdcheck_FOLDER a function that lists them.
function(add_resources folder function)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/resources.cpp")
  set(target spmdcheck_${folder}_resources)
  configure_file("${PROJECT_SOURCE_DIR}/cmake/resources.cpp.in" "${source}" @ONLY)
  add_library(${target} OBJECT "${source}")
  set_source_files_properties("${source}" PROPERTIES OBJECT_DEPENDS "${embedded}")
  # A compiler cache cannot see what the assembler includes.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_COMPILER_LAUNCHER "")
  target_link_libraries(${target} PRIVATE spmdcheck_headers)
  if(modules)
    add_dependencies(${target} ${modules})
  endif()
  target_sources(spmdcheck_${folder} PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

foreach(list embeds entries embedded modules)
  set(${list} "")
endforeach()
