# Each unit/test_*.c is one cmocka program; each drivers/*.c is a program that pytest drives.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
file(GLOB drivers CONFIGURE_DEPENDS drivers/*.c)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC sankan_core)
target_include_directories(test_support PUBLIC .)
sankan_link_packages(test_support cmocka)

foreach(source ${unit_tests} ${drivers})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PUBLIC test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(source IN_LIST unit_tests)
    sankan_link_packages(${name} cmocka)
    add_test(NAME ${name} COMMAND ${name})
  endif()
endforeach()

if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(cuda_stand_in)
endif()
