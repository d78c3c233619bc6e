include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(fmt)
find_dependency(pugixml)
# Only spmdcheck::rapidcheck and spmdcheck::gtest need these.
find_package(rapidcheck QUIET)
find_package(GTest QUIET)

include("${CMAKE_CURRENT_LIST_DIR}/spmdcheck-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/plugin.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/gate.cmake")
