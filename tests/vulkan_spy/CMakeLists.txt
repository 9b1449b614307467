# Tests put this folder's output on LD_LIBRARY_PATH, where it comes before the Vulkan loader.
find_library(SANKAN_VULKAN_LOADER NAMES libvulkan.so.1 REQUIRED)
add_library(vulkan_spy SHARED spy.c)
target_include_directories(vulkan_spy SYSTEM PRIVATE ${SANKAN_VULKAN_HEADERS})
target_compile_definitions(vulkan_spy PRIVATE LOADER="${SANKAN_VULKAN_LOADER}")
target_link_libraries(vulkan_spy PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(vulkan_spy PROPERTIES
  OUTPUT_NAME vulkan
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/vulkan_spy
)
