cmake_minimum_required(VERSION 3.22)
project(own_op CXX)

# Either an installed spmdcheck, or one fetched with -DSPMDCHECK_GIT=URL.
if(SPMDCHECK_GIT)
  include(FetchContent)
  FetchContent_Declare(spmdcheck GIT_REPOSITORY "${SPMDCHECK_GIT}" GIT_TAG main)
  FetchContent_MakeAvailable(spmdcheck)
elseif(NOT TARGET spmdcheck::spmdcheck)
  find_package(spmdcheck REQUIRED)
endif()
find_package(GTest REQUIRED)

spmdcheck_add_plugin(row_sum row_sum.cpp)

add_executable(row_sum_test row_sum_test.cpp row_sum.cpp)
target_link_libraries(row_sum_test PRIVATE spmdcheck::gtest spmdcheck::rapidcheck GTest::gtest_main)
target_compile_definitions(row_sum_test PRIVATE RULES_FILE="${CMAKE_CURRENT_SOURCE_DIR}/row_sum.rules")

enable_testing()
add_test(NAME row_sum_test COMMAND row_sum_test)
spmdcheck_add_gate(row_sum_rules RULES row_sum.rules PLUGINS row_sum)
