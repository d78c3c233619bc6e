spmdcheck_folder(oracles)
target_link_libraries(spmdcheck_oracles PUBLIC spmdcheck_core PRIVATE ${CMAKE_DL_LIBS} $<BUILD_INTERFACE:Eigen3::Eigen>)

# A kernel's tolerance is measured by running its oracle under other rounding modes.
target_compile_options(spmdcheck_oracles PRIVATE -frounding-math)

file(GLOB families CONFIGURE_DEPENDS ops/*.cpp)
set(declarations "")
set(calls "")
foreach(path IN LISTS families)
  cmake_path(GET path STEM family)
  string(APPEND declarations "std::vector<Op> ${family}_ops();\n")
  string(APPEND calls "${family}_ops(), ")
endforeach()
configure_file(registry/builtin_ops.cpp.in builtin_ops.cpp @ONLY)
target_sources(spmdcheck_oracles PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/builtin_ops.cpp")
