# spmdcheck_add_plugin(NAME SOURCE...) builds NAME.so for `spmdcheck --plugin`.
# It links no copy of spmdcheck: the program that loads it supplies the symbols.
function(spmdcheck_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "")
  target_link_libraries(${name} PRIVATE spmdcheck::headers)
endfunction()
