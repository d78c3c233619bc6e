spmdcheck_folder(core)
target_link_libraries(spmdcheck_core PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)
