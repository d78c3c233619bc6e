# A CUDA runtime and an NCCL for a machine with no GPU, and the GPU modules linked to them, for SPMDCHECK_MODULES.
# They run no device code: the cpu kernels stand in for the built-in ones.
if(NOT TARGET spmdcheck_module_nccl OR NOT TARGET spmdcheck_module_cpu_kernels)
  return()
endif()
find_package(CUDAToolkit REQUIRED)
add_custom_target(spmdcheck_mock ALL)

function(add_mock name)
  add_library(mock_${name} SHARED ${ARGN})
  set_target_properties(mock_${name} PROPERTIES OUTPUT_NAME spmdcheck_${name})
  target_include_directories(mock_${name} SYSTEM PRIVATE "${NCCL_INCLUDE_DIR}" ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(mock_${name} PRIVATE spmdcheck_headers)
  spmdcheck_warnings(mock_${name})
  add_dependencies(spmdcheck_mock mock_${name})
endfunction()

add_mock(runtime runtime.cpp)
add_mock(nccl nccl.cpp)
# As pip lays it out.
set_target_properties(mock_nccl PROPERTIES
  OUTPUT_NAME nccl SUFFIX .so.2 LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/site/nvidia/nccl/lib")
configure_file("${NCCL_INCLUDE_DIR}/nccl.h" site/nvidia/nccl/include/nccl.h COPYONLY)

add_mock(cuda "${PROJECT_SOURCE_DIR}/kernels/cuda/platform.cpp")
add_mock(gpu_clock "${PROJECT_SOURCE_DIR}/bench/stopwatch/gpu_clock.cpp")
foreach(name cuda_kernels cub)
  add_mock(${name} kernels.cpp)
  target_link_libraries(mock_${name} PRIVATE -Wl,--no-as-needed spmdcheck_module_cpu_kernels)
endforeach()
foreach(name nccl cuda gpu_clock)
  target_link_libraries(mock_${name} PRIVATE mock_runtime)
endforeach()
