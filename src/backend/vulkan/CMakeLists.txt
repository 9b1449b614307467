option(SANKAN_VULKAN "Build the Vulkan back end when glslc and the headers are found" ON)
find_program(SANKAN_GLSLC glslc)
find_path(SANKAN_VULKAN_HEADERS vulkan/vulkan_core.h)
if(NOT SANKAN_VULKAN OR NOT SANKAN_GLSLC OR NOT SANKAN_VULKAN_HEADERS OR CMAKE_CROSSCOMPILING)
  target_sources(sankan_core PRIVATE absent.c)
  return()
endif()

add_library(sankan_vulkan OBJECT
  backend.c
  commands.c
  instance.c
  memory.c
  mixers.c
  pipelines.c
  project.c
  survey.c
  tower.c
  weights.c
)
target_include_directories(sankan_vulkan PRIVATE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(sankan_vulkan SYSTEM PRIVATE ${SANKAN_VULKAN_HEADERS})
target_sources(sankan_core PRIVATE $<TARGET_OBJECTS:sankan_vulkan>)

set(shaders ${CMAKE_CURRENT_SOURCE_DIR}/shaders)
set(glslc ${SANKAN_GLSLC} --target-env=vulkan1.2 $<$<BOOL:${SANKAN_WERROR}>:-Werror>)
file(GLOB included shaders/*.glsl shaders/*.h)

# Compiles shaders/FILE.comp, with the options that follow, as SK_SHADER_NAME.
macro(add_shader name file)
  add_custom_command(
    OUTPUT ${name}.inc
    COMMAND ${glslc} ${ARGN} -mfmt=c -o ${name}.inc ${shaders}/${file}.comp
    DEPENDS ${shaders}/${file}.comp ${included}
    COMMENT "Compiling the shader ${name}"
    COMMAND_EXPAND_LISTS
  )
  target_sources(sankan_vulkan PRIVATE ${name}.inc)
  string(APPEND arrays "static const uint32_t ${name}[] =\n#include \"${name}.inc\"\n;\n")
  string(APPEND entries "    [SK_SHADER_${name}] = {${name}, sizeof ${name}},\n")
endmacro()

add_shader(PREPARE prepare)
add_shader(MATVEC_FLOAT matvec -DFLOAT_SUMS)
add_shader(MATVEC_INTEGER matvec -DINTEGER_DOTS)
add_shader(MATMUL_FLOAT matmul -DFLOAT_SUMS)
add_shader(MATMUL_INTEGER matmul -DINTEGER_DOTS)
add_shader(DELTANET deltanet)
add_shader(CACHE_ROWS cache_rows)
add_shader(ATTEND attend)
add_shader(MERGE_SPLITS merge_splits)
add_shader(BEST best)
add_shader(LAYER_NORM layer_norm)
add_shader(ATTEND_PATCHES attend_patches)

# Debian 12's compiler and headers are from before cooperative matrices.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/probe.comp
  "#version 450\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
execute_process(COMMAND ${SANKAN_GLSLC} --target-env=vulkan1.2 probe.comp -o probe.spv
  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} RESULT_VARIABLE refused ERROR_QUIET)
file(STRINGS ${SANKAN_VULKAN_HEADERS}/vulkan/vulkan_core.h declared
  REGEX "define VK_KHR_cooperative_matrix ")
if(declared AND NOT refused)
  add_shader(COOPERATIVE_FLOAT matmul_cooperative -DFLOAT_SUMS)
  add_shader(COOPERATIVE_INTEGER matmul_cooperative)
  target_compile_definitions(sankan_vulkan PRIVATE SK_VULKAN_COOPERATIVE)
else()
  message(STATUS "Vulkan: no cooperative matrices, which need a newer glslc and headers")
endif()

file(CONFIGURE OUTPUT shaders.inc CONTENT "@arrays@static const spirv SHADERS[] = {\n@entries@};\n" @ONLY)
