cmake_minimum_required(VERSION 3.18...4.0)
project(tokenmill LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# No -march: the wheel runs on any CPU of its kind, and picks AVX2 at run time.
file(GLOB bindings CONFIGURE_DEPENDS src/kernel/bindings/*.cpp)
nanobind_add_module(_kernel NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS ${bindings})
target_include_directories(_kernel PRIVATE src/kernel)
target_compile_options(_kernel PRIVATE -Wall -Wextra)
install(TARGETS _kernel LIBRARY DESTINATION tokenmill)
