# The cpu back end: a platform whose device is host memory, and the tuned kernels.
if(NOT SPMDCHECK_CPU)
  return()
endif()
find_package(hwy 1.0.3 QUIET CONFIG)
find_package(TBB 2021 QUIET CONFIG)
if(NOT hwy_FOUND OR NOT TBB_FOUND)
  message(STATUS "The cpu back end is left out: it needs Highway and oneTBB (libhwy-dev libtbb-dev)")
  return()
endif()

add_module(cpu cpu/platform.cpp)

file(GLOB cpu_sources CONFIGURE_DEPENDS cpu/*.cpp cpu/simd/*.cpp)
list(FILTER cpu_sources EXCLUDE REGEX "/platform\\.cpp$")
add_module(cpu_kernels ${cpu_sources})
target_compile_options(spmdcheck_module_cpu_kernels PRIVATE -O3 -fvisibility=hidden)
target_link_libraries(spmdcheck_module_cpu_kernels PRIVATE hwy::hwy hwy::hwy_contrib TBB::tbb)
