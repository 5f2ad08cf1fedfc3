pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

function(add_unit_test name)
  add_executable(${name} unit/${name}.c ${ARGN})
  target_link_libraries(${name} PRIVATE ptyforge_objects PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

add_unit_test(gpu_kernels unit/random_task.c)
