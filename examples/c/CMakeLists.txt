# Builds hello.c against an installed swimring. Set CMAKE_PREFIX_PATH to a prefix of your own.
cmake_minimum_required(VERSION 3.16)
project(hello C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(swimring REQUIRED IMPORTED_TARGET swimring>=0.1)

add_executable(hello hello.c)
target_link_libraries(hello PRIVATE PkgConfig::swimring)
