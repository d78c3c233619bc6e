# The emulator, and the built-in kernels compiled for it.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost CONFIG QUIET COMPONENTS context)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(emulator_compiler "${CMAKE_CXX_COMPILER}")
else()
  find_program(emulator_compiler g++)
endif()
find_library(LIBDW dw)
if(NOT TARGET Boost::context OR NOT emulator_compiler OR NOT LIBDW)
  message(STATUS "The emulator is left out: it needs GCC, Boost.Context and libdw")
  return()
endif()

add_module(debug_info tools/debug_info.cpp)
target_link_libraries(spmdcheck_module_debug_info PRIVATE "${LIBDW}" elf)

set(headers_dir "${CMAKE_CURRENT_LIST_DIR}/include")
file(GLOB sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp")
add_module(emulator ${sources} cuda/nccl_transport.cpp)
target_include_directories(spmdcheck_module_emulator SYSTEM BEFORE PRIVATE "${headers_dir}")
target_link_libraries(spmdcheck_module_emulator PRIVATE Boost::context Threads::Threads ${CMAKE_DL_LIBS})
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE "${headers_dir}" "${headers_dir}/*.h")
foreach(header IN LISTS headers)
  embed(emulator/${header} "${headers_dir}/${header}")
endforeach()
foreach(header builtin_types.h cuda.h cuda_runtime_api.h device_atomic_functions.h device_functions.h
               device_launch_parameters.h driver_types.h math_functions.h vector_functions.h vector_types.h)
  embed(emulator/${header} "${headers_dir}/spmdcheck/runtime_alias.h")
endforeach()

set(preprocess_flags -E -std=gnu++20 -w -ftrack-macro-expansion=0 -D__CUDACC__ -D__CUDA_ARCH__=800 -U_FORTIFY_SOURCE
                     -include cuda_runtime.h)
set(compile_flags -c -std=gnu++20 -Wno-attributes -fPIC -fno-plt -fno-semantic-interposition -fno-gnu-unique -g1 -O1
  -finline-small-functions -fno-stack-protector -fno-strict-aliasing -fwrapv -ffp-contract=off -fno-math-errno
  # Every access and every basic block calls the emulator.
  -fsanitize=thread,bounds,alignment -fsanitize-coverage=trace-pc
  --param=tsan-instrument-func-entry-exit=0 --param=tsan-distinguish-volatile=1
  -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset
  # These would make loads that the source does not, which could seem to race.
  -fno-tree-loop-im -fno-tree-cselim)
set(link_flags -shared -Wl,-Bsymbolic,-z,defs,-z,relro,-z,now)
foreach(symbol memcpy memmove memset malloc _Znwm _Znam __sanitizer_cov_trace_pc __ubsan_handle_out_of_bounds
               __ubsan_handle_type_mismatch_v1)
  list(APPEND link_flags -Wl,--wrap=${symbol})
endforeach()
foreach(kind cmp1 cmp2 cmp4 cmp8 const_cmp1 const_cmp2 const_cmp4 const_cmp8 cmpf cmpd switch)
  list(APPEND link_flags -Wl,--wrap=__sanitizer_cov_trace_${kind})
endforeach()
foreach(step preprocess compile link)
  list(JOIN ${step}_flags " " ${step}_text)
endforeach()

add_executable(spmdcheck_rewrite tools/rewrite.cpp source/rewrite.cpp source/cpp_tokens.cpp)
target_link_libraries(spmdcheck_rewrite PRIVATE spmdcheck_headers)
spmdcheck_warnings(spmdcheck_rewrite)

# Makes NAME.so from the built-in kernels, by the same steps as for a user's file.
function(emulate_kernels name)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  file(MAKE_DIRECTORY "${folder}")
  foreach(source IN LISTS kernel_sources)
    cmake_path(GET source STEM stem)
    set(out "${folder}/${stem}")
    add_custom_command(OUTPUT "${out}.o" DEPENDS "${source}" spmdcheck_rewrite DEPFILE "${out}.d" VERBATIM
      WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" COMMENT "Compiling ${stem}.cu for the emulator (${name})"
      COMMAND "${emulator_compiler}" ${preprocess_flags} -isystem "${headers_dir}" -I "${SPMDCHECK_INCLUDE_DIR}"
              -MD -MF "${out}.d" -MT "${out}.o" -x c++ "${source}" -o "${out}.cuda.ii"
      COMMAND spmdcheck_rewrite "${out}.cuda.ii" "${out}.ii"
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} "${emulator_compiler}" ${compile_flags} ${ARGN}
              "-fdebug-prefix-map=${PROJECT_SOURCE_DIR}=." "${out}.ii" -o "${out}.o")
    list(APPEND objects "${out}.o")
  endforeach()
  add_custom_command(OUTPUT "${folder}.so" DEPENDS ${objects} spmdcheck_module_emulator VERBATIM
    COMMAND "${emulator_compiler}" ${objects} $<TARGET_FILE:spmdcheck_module_emulator> ${link_flags} ${ARGN}
            -o "${folder}.so")
  add_custom_target(spmdcheck_${name} DEPENDS "${folder}.so")
endfunction()

emulate_kernels(emulated_kernels)
embed(emulated_kernels "${CMAKE_CURRENT_BINARY_DIR}/emulated_kernels.so")
list(APPEND modules spmdcheck_emulated_kernels)
# Built only when asked for, by `make kernel-coverage`.
emulate_kernels(counted_kernels --coverage)
