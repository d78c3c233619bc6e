# The library holds the harness. The emulator, CUDA, NCCL and MPI are modules, which are built where their tools are
# found, embedded in the library, and loaded on demand.
spmdcheck_folder(kernels EXCEPT cuda emulator mpi tools)
target_link_libraries(spmdcheck_kernels PUBLIC spmdcheck_core PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set(short_name "${SPMDCHECK_INCLUDE_DIR}/spmdcheck/kernel.h")
file(CONFIGURE OUTPUT "${short_name}" CONTENT "#include \"spmdcheck/kernels/kernel.h\"\n")
install(FILES "${short_name}" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/spmdcheck")
install(FILES detail/call_data.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/spmdcheck/kernels/detail")

set(embeds "")
set(entries "")
set(embedded "")
macro(embed name path)
  string(MAKE_C_IDENTIFIER "spmdcheck_resource_${name}" symbol)
  string(APPEND embeds "EMBED(${symbol}, \"${path}\")\n")
  string(APPEND entries "      {\"${name}\", {${symbol}_begin, ${symbol}_end}},\n")
  list(APPEND embedded "${path}")
endmacro()

set(no_coverage $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize-coverage=inline-8bit-counters>)
# Sanitizers are kept out of modules: they know nothing of fibers, and a user's kernel links to the emulator.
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

set(modules "")
file(GLOB kernel_sources CONFIGURE_DEPENDS cuda/*.cu)
include(emulator/emulator.cmake)
include(cuda/cuda.cmake)

if(SPMDCHECK_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
if(SPMDCHECK_MPI AND MPI_CXX_FOUND)
  add_module(mpi mpi/wire.cpp)
  target_link_libraries(spmdcheck_module_mpi PRIVATE MPI::MPI_CXX)
endif()

embed(include/spmdcheck/kernel.h "${short_name}")
foreach(header core/dtype.h core/inline_vector.h core/shape.h kernels/kernel.h kernels/detail/call_data.h
               kernels/detail/small_floats.h core/placement.h kernels/detail/kernel_set.h kernels/detail/platform.h)
  embed(include/spmdcheck/${header} "${PROJECT_SOURCE_DIR}/${header}")
endforeach()
# For `spmdcheck mutate`.
file(GLOB own_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" cuda/*.cu cuda/*.cuh)
foreach(file IN LISTS own_files)
  embed(${file} "${PROJECT_SOURCE_DIR}/${file}")
endforeach()

configure_file(detail/resources.cpp.in resources.cpp @ONLY)
add_library(spmdcheck_resources OBJECT "${CMAKE_CURRENT_BINARY_DIR}/resources.cpp")
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/resources.cpp" PROPERTIES OBJECT_DEPENDS "${embedded}")
# A compiler cache cannot see what the assembler includes.
set_target_properties(spmdcheck_resources PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_COMPILER_LAUNCHER "")
target_link_libraries(spmdcheck_resources PRIVATE spmdcheck_headers)
if(modules)
  add_dependencies(spmdcheck_resources ${modules})
endif()
target_sources(spmdcheck_kernels PRIVATE $<TARGET_OBJECTS:spmdcheck_resources>)
