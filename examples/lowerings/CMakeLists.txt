cmake_minimum_required(VERSION 3.22)
project(lowerings CXX)

if(NOT TARGET spmdcheck::spmdcheck)
  find_package(spmdcheck REQUIRED)
endif()

add_executable(lowerings lowerings.cpp)
target_link_libraries(lowerings PRIVATE spmdcheck::spmdcheck)
