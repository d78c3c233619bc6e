spmdcheck_folder(rules)
target_link_libraries(spmdcheck_rules PUBLIC spmdcheck_oracles)

file(GLOB catalog CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" catalog/*.rules)
foreach(file IN LISTS catalog)
  embed(${file} "${PROJECT_SOURCE_DIR}/${file}")
endforeach()
add_resources(rules catalog_files)
