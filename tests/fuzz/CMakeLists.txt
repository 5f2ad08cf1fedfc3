# A project of its own, since it needs Clang, and only the layers that parse. See scripts/fuzz.
cmake_minimum_required(VERSION 3.22)
project(ptyforge_fuzz LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
get_filename_component(root ../.. ABSOLUTE)
find_package(HDF5 1.10 REQUIRED COMPONENTS C)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(PkgConfig REQUIRED)
pkg_check_modules(OTHERS REQUIRED IMPORTED_TARGET libcjson liblz4 zlib)

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(-O1 -g -Wall -Werror ${sanitizers} -fsanitize=fuzzer-no-link)
add_link_options(${sanitizers} -fsanitize=fuzzer)

file(GLOB sources CONFIGURE_DEPENDS ${root}/base/*.c ${root}/params/*.c)
foreach(name codecs h5 positions table units)
  list(APPEND sources ${root}/io/${name}.c)
endforeach()
add_library(parsers STATIC ${sources})
target_compile_definitions(parsers PUBLIC _GNU_SOURCE)
target_include_directories(parsers PUBLIC ${root})
target_link_libraries(parsers PUBLIC HDF5::HDF5 OpenMP::OpenMP_C PkgConfig::OTHERS m)

foreach(name chunks config positions template)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE parsers)
endforeach()
