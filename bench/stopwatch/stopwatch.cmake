# What `spmdcheck bench` loads on demand: Google Benchmark, a GPU's clock, and CUB's sorts.
find_package(benchmark 1.6 QUIET CONFIG)
if(NOT benchmark_FOUND OR NOT (SPMDCHECK_CPU OR SPMDCHECK_CUDA))
  return()
endif()
add_module(stopwatch stopwatch/stopwatch.cpp)
target_link_libraries(spmdcheck_module_stopwatch PRIVATE benchmark::benchmark)

if(TARGET spmdcheck_module_cuda)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  get_target_property(architectures spmdcheck_module_cuda_kernels CUDA_ARCHITECTURES)
  add_module(gpu_clock stopwatch/gpu_clock.cpp)
  target_link_libraries(spmdcheck_module_gpu_clock PRIVATE CUDA::cudart_static)
  add_module(cub stopwatch/cub.cu)
  set_target_properties(spmdcheck_module_cub PROPERTIES
    CUDA_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}" CUDA_ARCHITECTURES "${architectures}")
  target_compile_options(spmdcheck_module_cub PRIVATE -O3)
endif()
