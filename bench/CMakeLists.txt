spmdcheck_folder(bench EXCEPT rates stopwatch)
target_link_libraries(spmdcheck_bench PUBLIC spmdcheck_props)

include(dashboard/dashboard.cmake)
add_resources(bench bench_resources)

add_executable(emulator_rate EXCLUDE_FROM_ALL rates/emulator_rate.cpp)
target_link_libraries(emulator_rate PRIVATE spmdcheck::props fmt::fmt)
spmdcheck_warnings(emulator_rate)
