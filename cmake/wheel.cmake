# What a wheel holds beside the Python files. It needs only the C and C++ runtimes, but for MPI and NCCL, whose
# libraries must be the machine's own.
set(SPMDCHECK_WHEEL_FUZZER "" CACHE FILEPATH "A spmdcheck-fuzzer for the wheel to bring")

# A RUNPATH would hide the interpreter's own folders. In a conda environment the system's libstdc++ would then be
# loaded, and PyTorch needs the newer one there.
set_target_properties(spmdcheck_python PROPERTIES INSTALL_RPATH "$ORIGIN/bundled")
target_link_options(spmdcheck_python PRIVATE LINKER:--disable-new-dtags)
if(TARGET spmdcheck_module_emulator)
  # A library's RPATH does not serve its modules, so it loads what the emulator needs.
  target_link_libraries(spmdcheck_python PRIVATE -Wl,--push-state,--no-as-needed "${LIBDW}" -Wl,--pop-state)
endif()
install(TARGETS spmdcheck_python spmdcheck_cli DESTINATION spmdcheck COMPONENT python)
if(SPMDCHECK_WHEEL_FUZZER)
  install(PROGRAMS "${SPMDCHECK_WHEEL_FUZZER}" DESTINATION spmdcheck COMPONENT python)
endif()

set(bundled_modules "")
foreach(module emulator cpu_kernels stopwatch)
  if(TARGET spmdcheck_module_${module})
    string(APPEND bundled_modules " \"$<TARGET_FILE:spmdcheck_module_${module}>\"")
  endif()
endforeach()
install(CODE "set(binaries \"$<TARGET_FILE:spmdcheck_cli>\" ${bundled_modules})" COMPONENT python)
install(CODE [[
  set(folder "${CMAKE_INSTALL_PREFIX}/spmdcheck/bundled")
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${binaries} RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|z|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(REAL_PATH "${library}" real)
    file(INSTALL "${real}" DESTINATION "${folder}" RENAME "${name}")
    # Its licence goes with it.
    cmake_path(GET real FILENAME real_name)
    execute_process(COMMAND dpkg-query --search "*/${real_name}" OUTPUT_VARIABLE owner ERROR_QUIET)
    string(REGEX MATCH "^[^:]+" package "${owner}")
    if(EXISTS "/usr/share/doc/${package}/copyright")
      file(COPY_FILE "/usr/share/doc/${package}/copyright" "${folder}/${name}.copyright")
    endif()
  endforeach()
]] COMPONENT python)
