# A project that knows ptyforge only as it is installed.
cmake_minimum_required(VERSION 3.22)
project(outside LANGUAGES C)
find_package(ptyforge ${WANTED} REQUIRED)
add_executable(outside main.c)
target_link_libraries(outside PRIVATE ptyforge::ptyforge)
