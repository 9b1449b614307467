# Each unit/test_*.c is one cmocka program; each drivers/*.c is a program that pytest drives.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
file(GLOB drivers CONFIGURE_DEPENDS drivers/*.c)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC sankan_core)
target_include_directories(test_support PUBLIC .)
sankan_link_packages(test_support cmocka)

# GCC 12 for Arm crashes while vectorising this oracle.
set_source_files_properties(unit/test_project.c PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)

foreach(source ${unit_tests} ${drivers})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PUBLIC test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(source IN_LIST unit_tests)
    add_test(NAME ${name} COMMAND ${name})
  endif()
endforeach()

if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(cuda_stand_in)
  if(NOT SANKAN_SANITIZE)
    add_subdirectory(fault_injector)
  endif()
  if(TARGET sankan_vulkan)
    add_subdirectory(vulkan_spy)
  endif()
endif()

# The program and the request driver again, with parts that follow a script.
add_library(faulty_backend OBJECT ${PROJECT_SOURCE_DIR}/src/backend/cpu/backend.c)
target_link_libraries(faulty_backend PRIVATE sankan_core)
target_compile_definitions(faulty_backend PRIVATE
  sk_project=faulty_project sk_mixers_attend=faulty_attend sk_mixers_deltanet=faulty_deltanet)
add_executable(scripted_sankan scripted/faults.c scripted/pick.c scripted/published.c)
target_link_libraries(scripted_sankan PRIVATE faulty_backend sankan_cli test_support)
add_executable(scripted_requests drivers/run_requests.c scripted/pick.c)
target_link_libraries(scripted_requests PRIVATE test_support)

# The example in docs/c-api.md.
set(api_page ${PROJECT_SOURCE_DIR}/docs/c-api.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${api_page})
file(READ ${api_page} api_text)
string(REGEX MATCH "```c\n([^`]*)```" api_example "${api_text}")
file(CONFIGURE OUTPUT api_example.c CONTENT "@CMAKE_MATCH_1@" @ONLY)
add_executable(api_example ${CMAKE_CURRENT_BINARY_DIR}/api_example.c)
target_link_libraries(api_example PRIVATE sankan_core)

set_target_properties(scripted_sankan scripted_requests api_example PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_subdirectory(server)
