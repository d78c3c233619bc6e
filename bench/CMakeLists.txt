add_executable(emulator_rate EXCLUDE_FROM_ALL emulator_rate.cpp)
spmdcheck_warnings(emulator_rate)
target_link_libraries(emulator_rate PRIVATE spmdcheck::kernels fmt::fmt)
