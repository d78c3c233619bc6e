cmake_minimum_required(VERSION 3.22)
project(spmdcheck VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Property-based verification of sharding rules and sharded kernels")

option(SPMDCHECK_BUILD_TESTS "Build spmdcheck's own tests" OFF)
option(SPMDCHECK_WERROR "Treat warnings as errors" OFF)
option(SPMDCHECK_CUDA "Build the cuda and nccl back ends, if nvcc is found" ${PROJECT_IS_TOP_LEVEL})
option(SPMDCHECK_MPI "Build the mpi back end, if MPI is found" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/libraries.cmake)
include(cmake/plugin.cmake)
include(cmake/gate.cmake)

find_package(Threads REQUIRED)
find_package(fmt 8 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 2 REQUIRED)
find_package(rapidcheck QUIET)
find_package(GTest QUIET)

add_subdirectory(core)
add_subdirectory(oracles)
add_subdirectory(kernels)
add_subdirectory(rules)
add_subdirectory(props)
add_subdirectory(cli)
include(cmake/install.cmake)

if(SPMDCHECK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
