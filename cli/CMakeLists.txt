file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(spmdcheck_cli ${sources})
add_executable(spmdcheck::cli ALIAS spmdcheck_cli)
spmdcheck_warnings(spmdcheck_cli)
target_compile_definitions(spmdcheck_cli PRIVATE SPMDCHECK_VERSION="${PROJECT_VERSION}")
# A plugin takes its symbols from the program, so the program carries and exports all of them.
target_link_libraries(spmdcheck_cli PRIVATE
  -Wl,--whole-archive spmdcheck_props spmdcheck_rules spmdcheck_oracles spmdcheck_kernels spmdcheck_core
  -Wl,--no-whole-archive
  CLI11::CLI11 fmt::fmt)
target_link_options(spmdcheck_cli PRIVATE -rdynamic)
set_target_properties(spmdcheck_cli PROPERTIES
  OUTPUT_NAME spmdcheck EXPORT_NAME cli RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
install(TARGETS spmdcheck_cli EXPORT spmdcheck-targets)
