# Labels: `gpu` tests are skipped without one, and `shared` ones without the reference data. Those
# labelled `big` need up to 20 GB of memory, and run only with `ctest -C big`. Those labelled `slow`
# run only with `ctest -C slow`.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_package(MPI REQUIRED COMPONENTS C)

# The library with its insides on show, linked once for all unit tests.
add_library(ptyforge_static STATIC $<TARGET_OBJECTS:ptyforge_objects> unit/deferring.c unit/random_task.c)
get_target_property(libraries ptyforge_objects INTERFACE_LINK_LIBRARIES)
target_link_libraries(ptyforge_static PUBLIC ${libraries})
# It looks for its MPI plug-ins beside the program that holds it.
foreach(plugin ${mpi_plugins})
  get_target_property(name ${plugin} OUTPUT_NAME)
  file(CREATE_LINK ../${name}.so ${CMAKE_CURRENT_BINARY_DIR}/${name}.so SYMBOLIC)
  add_dependencies(ptyforge_static ${plugin})
endforeach()

function(add_unit_program name library)
  add_executable(${name} unit/${name}.c)
  target_link_libraries(${name} PRIVATE ${library} PkgConfig::CMOCKA Threads::Threads m)
endfunction()

function(add_check name)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "LABEL" "COMMAND;ENVIRONMENT")
  if(the_LABEL MATCHES "^(big|slow)$")
    set(only CONFIGURATIONS ${the_LABEL})
  endif()
  # Tests run side by side, and threads that spin while they wait would starve the others.
  list(APPEND the_ENVIRONMENT OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1)
  add_test(NAME ${name} COMMAND ${the_COMMAND} ${only} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1800 LABELS "${the_LABEL}"
                       ENVIRONMENT "${the_ENVIRONMENT}")
endfunction()

set(three_ranks ${CMAKE_CURRENT_SOURCE_DIR}/mpirun -n 3)
foreach(name mathematics thick_and_varying patches probe_table resolution placement loading live_start streaming own_mpi refusals)
  add_unit_program(${name} ptyforge_static)
endforeach()
target_link_libraries(own_mpi PRIVATE MPI::MPI_C)
add_unit_program(library ptyforge)
add_check(mathematics COMMAND mathematics)
add_check(thick_and_varying COMMAND thick_and_varying)
add_check(patches COMMAND patches cpu)
add_check(gpu_patches LABEL gpu COMMAND patches cuda)
add_check(probe_table COMMAND probe_table cpu)
add_check(gpu_probe_table LABEL gpu COMMAND probe_table cuda)
add_check(refusals COMMAND refusals cpu)
add_check(gpu_refusals LABEL gpu COMMAND refusals cuda)
add_check(resolution COMMAND resolution)
add_check(placement COMMAND placement)
add_check(loading COMMAND loading)
add_check(live_start COMMAND live_start cpu)
add_check(gpu_live_start LABEL gpu COMMAND live_start cuda)
add_check(streaming COMMAND streaming)
add_check(streaming_on_ranks COMMAND ${three_ranks} $<TARGET_FILE:streaming>)
add_check(own_mpi COMMAND ${three_ranks} $<TARGET_FILE:own_mpi>)
add_check(big_mpi_buffer LABEL big COMMAND ${three_ranks} $<TARGET_FILE:own_mpi> big)

add_unit_program(frame_stacks ptyforge_static)
add_check(frame_stacks COMMAND frame_stacks)

# The program finds this library already loaded when it asks for NVIDIA's by name.
add_library(fake_nvml SHARED unit/fake_nvml.c)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1 C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY fake-nvml)
target_compile_options(fake_nvml PRIVATE -Wno-missing-prototypes)
add_unit_program(gpu_order fake_nvml)
target_sources(gpu_order PRIVATE ${PROJECT_SOURCE_DIR}/kernels/cuda/nvml.c)
target_link_libraries(gpu_order PRIVATE ${CMAKE_DL_LIBS})
add_check(gpu_order COMMAND gpu_order)

# Each config in data/failing/ is run with each allocation and each device call failing in turn.
add_unit_program(failing ptyforge_static)
target_sources(failing PRIVATE unit/allocating.c)
target_link_libraries(failing PRIVATE MPI::MPI_C)
foreach(name malloc calloc realloc aligned_alloc posix_memalign strdup vasprintf free)
  target_link_options(failing PRIVATE LINKER:--wrap=${name})
endforeach()
# The sweeps find leaks by themselves, so most of them run under the sanitizers only for a release.
function(add_sweep name command config)
  if(PTYFORGE_SANITIZE AND NOT name STREQUAL "minibatch")
    set(label slow)
  endif()
  add_check(failing_${name} LABEL ${label} ENVIRONMENT OMP_NUM_THREADS=1
            COMMAND ${three_ranks} $<TARGET_FILE:failing> ${command} ${config})
endfunction()
file(GLOB configs CONFIGURE_DEPENDS data/failing/*.json)
foreach(config ${configs})
  get_filename_component(name ${config} NAME_WE)
  add_sweep(${name} run ${config})
endforeach()
add_sweep(resume resume ${CMAKE_CURRENT_SOURCE_DIR}/data/resumed.json)

add_check(library COMMAND library cpu)
add_check(gpu_library LABEL gpu COMMAND library cuda)
if(PTYFORGE_HAS_CUDA)
  add_unit_program(cufft_loading ptyforge_static)
  add_check(cufft_loading COMMAND cufft_loading)
  add_unit_program(gpu_kernels ptyforge_static)
  foreach(part RANGE 5)
    add_check(gpu_kernels_${part} LABEL gpu COMMAND gpu_kernels ${part} 6)
  endforeach()
  add_unit_program(gpu_neighbour ptyforge_static)
  add_check(gpu_neighbour LABEL gpu COMMAND gpu_neighbour)
  set_tests_properties(gpu_neighbour PROPERTIES RUN_SERIAL ON) # it watches the card's free memory
  add_check(gpu_sanitizers LABEL gpu
            COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/sanitize-gpu $<TARGET_FILE:gpu_kernels>
                    $<TARGET_FILE:ptyforge_cli>)
endif()

set(PTYFORGE_PYTHON python3 CACHE STRING "A Python with pytest, NumPy, SciPy and h5py")
set(program_environment PTYFORGE=$<TARGET_FILE:ptyforge_cli>)
if(PTYFORGE_SANITIZE)
  list(APPEND program_environment OMP_NUM_THREADS=2
       LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/known-leaks:print_suppressions=0)
endif()
function(add_program_check name)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "LABEL" "PYTEST")
  add_check(${name} LABEL ${the_LABEL} COMMAND ${PTYFORGE_PYTHON} -B -m pytest -q -rfEs ${the_PYTEST}
            ENVIRONMENT ${program_environment})
endfunction()

set(on_cpu "not (gpu or shared or big)")
file(GLOB scripts CONFIGURE_DEPENDS cli/test_*.py)
foreach(script ${scripts})
  get_filename_component(name ${script} NAME_WE)
  if(PTYFORGE_SANITIZE)
    set(chosen "${on_cpu} and not converging")
    set(always "(sanitized and not lengthy)")
    # Python takes half a second to find that a file has no such test.
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
    file(STRINGS ${script} marks REGEX "sanitized")
    if(marks)
      add_program_check(${name} LABEL program PYTEST ${script} -m "${chosen} and ${always}")
    endif()
    add_program_check(${name}_rest LABEL slow PYTEST ${script} -m "${chosen} and not ${always}")
  else()
    add_program_check(${name} LABEL program PYTEST ${script} -m "${on_cpu}")
  endif()
endforeach()
# The longest tests start first, so that none is left to run alone at the end.
set_tests_properties(test_damage test_resume PROPERTIES COST 100)
if(NOT PTYFORGE_SANITIZE)
  set_tests_properties(test_options test_pairs test_stalls PROPERTIES COST 100)
endif()
add_program_check(gpu_program LABEL gpu PYTEST -m "gpu and not (shared or big)")
add_program_check(shared_cases LABEL shared PYTEST -m "shared and not big")
add_program_check(measured_cases LABEL big PYTEST -m "shared and big")
add_program_check(big_cases LABEL big PYTEST -m "big and not shared")
