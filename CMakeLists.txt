cmake_minimum_required(VERSION 3.26...4.0)
if(CMAKE_HOST_WIN32)
  message(FATAL_ERROR "tokenmill runs on Linux and macOS. On Windows, install it inside WSL.")
endif()
project(tokenmill LANGUAGES CXX)

set(least_GNU 11)
set(least_Clang 14)
set(least_AppleClang 15)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${least_${CMAKE_CXX_COMPILER_ID}}")
  message(FATAL_ERROR
    "tokenmill needs GCC ${least_GNU}, Clang ${least_Clang} or Apple Clang ${least_AppleClang}, or "
    "later, and ${CMAKE_CXX_COMPILER} is version ${CMAKE_CXX_COMPILER_VERSION}. Install a newer "
    "compiler and name it in CXX, or install a wheel.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

if(SKBUILD_SABI_VERSION)
  # On 3.11, nanobind reaches the stable ABI only if its own compiled part is a package apart.
  set(runtime BACKEND_MODULE nanobind_backend)
else()
  set(runtime NB_STATIC)
endif()

# No -march: the wheel runs on any CPU of its kind, and picks AVX2 or AVX-512 at run time.
file(GLOB bindings CONFIGURE_DEPENDS src/kernel/bindings/*.cpp)
nanobind_add_module(_kernel ${runtime} NOMINSIZE NB_SUPPRESS_WARNINGS ${bindings})
target_include_directories(_kernel PRIVATE src/kernel)
target_compile_options(_kernel PRIVATE -Wall -Wextra)
install(TARGETS _kernel LIBRARY DESTINATION tokenmill)
