# The library holds the harness. The back ends, NCCL and MPI are modules, which are built where their tools are
# found, embedded in the library, and loaded on demand.
spmdcheck_folder(kernels EXCEPT analysis cpu cuda ptx runtime comm/mpi)
target_link_libraries(spmdcheck_kernels PUBLIC spmdcheck_core PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# For the fuzzer, which needs it with sanitizers.
target_sources(spmdcheck_kernels PRIVATE ptx/syntax/parser.cpp ptx/syntax/types.cpp)
set(short_name "${SPMDCHECK_INCLUDE_DIR}/spmdcheck/kernel.h")
file(CONFIGURE OUTPUT "${short_name}" CONTENT "#include \"spmdcheck/kernels/kernel.h\"\n")
install(FILES "${short_name}" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/spmdcheck")
install(FILES backend/call_data.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/spmdcheck/kernels/backend")

file(GLOB kernel_sources CONFIGURE_DEPENDS cuda/*.cu)
include(runtime/emulator.cmake)
include(cuda/cuda.cmake)
include(cpu/cpu.cmake)

if(SPMDCHECK_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
if(SPMDCHECK_MPI AND MPI_CXX_FOUND)
  add_module(mpi comm/mpi/wire.cpp)
  target_link_libraries(spmdcheck_module_mpi PRIVATE MPI::MPI_CXX)
endif()

embed(include/spmdcheck/kernel.h "${short_name}")
foreach(header core/dtype.h core/inline_vector.h core/shape.h kernels/kernel.h kernels/backend/call_data.h
               kernels/backend/small_floats.h core/placement.h kernels/backend/kernel_set.h kernels/backend/platform.h)
  embed(include/spmdcheck/${header} "${PROJECT_SOURCE_DIR}/${header}")
endforeach()
# For the emulator.
file(GLOB own_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" cuda/*.cu cuda/*.cuh)
foreach(file IN LISTS own_files)
  embed(${file} "${PROJECT_SOURCE_DIR}/${file}")
endforeach()

add_resources(kernels resources)
configure_file(source/toolchain.cpp.in toolchain.cpp @ONLY)
target_sources(spmdcheck_kernels PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/toolchain.cpp")
