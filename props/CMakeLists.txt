spmdcheck_folder(props)
target_link_libraries(spmdcheck_props PUBLIC spmdcheck_rules spmdcheck_kernels PRIVATE Threads::Threads pugixml::pugixml z3)

add_library(spmdcheck_all INTERFACE)
target_link_libraries(spmdcheck_all INTERFACE spmdcheck_props)
spmdcheck_export(spmdcheck_all spmdcheck)

# The bindings are headers, so they use whichever RapidCheck and GoogleTest the user's project has.
add_library(spmdcheck_rapidcheck INTERFACE)
target_link_libraries(spmdcheck_rapidcheck INTERFACE spmdcheck_props rapidcheck)
spmdcheck_export(spmdcheck_rapidcheck rapidcheck)

add_library(spmdcheck_gtest INTERFACE)
target_link_libraries(spmdcheck_gtest INTERFACE spmdcheck_props $<IF:$<TARGET_EXISTS:GTest::gtest>,GTest::gtest,gtest>)
spmdcheck_export(spmdcheck_gtest gtest)
