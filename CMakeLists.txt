cmake_minimum_required(VERSION 3.24)
project(sankan
  VERSION 0.1.0
  DESCRIPTION "An inference engine for ternary Bonsai models"
  LANGUAGES C
)

option(SANKAN_TESTS "Build the unit tests" OFF)
option(SANKAN_PYTHON "Gather the Python package; needs an interpreter with cffi" OFF)
option(SANKAN_WERROR "Treat warnings as errors" OFF)
option(SANKAN_FUZZ "Build the libFuzzer programs; needs Clang" OFF)
set(SANKAN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O3")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Contraction is off so that logits never depend on which loop a compiler chose to fuse.
add_compile_options(-Wall -Wextra -Wshadow -Wvla -ffp-contract=off -fno-math-errno)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 SANKAN_VERSION="${PROJECT_VERSION}")
if(SANKAN_WERROR)
  add_compile_options(-Werror)
endif()
if(SANKAN_SANITIZE)
  add_compile_options(-fsanitize=${SANKAN_SANITIZE} -fno-sanitize-recover=all -g -O1)
  add_link_options(-fsanitize=${SANKAN_SANITIZE})
endif()
if(SANKAN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# Links TARGET with the pkg-config packages that follow it.
function(sankan_link_packages target)
  foreach(package ${ARGN})
    pkg_check_modules(${package} REQUIRED IMPORTED_TARGET GLOBAL ${package})
    target_link_libraries(${target} PUBLIC PkgConfig::${package})
  endforeach()
endfunction()

add_library(sankan_core STATIC)
target_include_directories(sankan_core PUBLIC include src)
target_link_libraries(sankan_core PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

foreach(layer base formats backend model text engine server cli)
  add_subdirectory(src/${layer})
endforeach()

add_subdirectory(tools)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(packaging)
endif()

if(SANKAN_PYTHON)
  add_subdirectory(python)
endif()

if(SANKAN_TESTS OR SANKAN_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

if(SANKAN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
