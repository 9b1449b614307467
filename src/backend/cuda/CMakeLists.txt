target_sources(sankan_core PRIVATE
  backend.c
  device.c
  mixers.c
  project.c
  tower.c
  weights.c
)

option(SANKAN_CUDA "Compile the CUDA kernels when nvcc is found" ON)
set(SANKAN_CUDA_ARCHITECTURES 75 80 90 100 120 CACHE STRING
    "Compute capabilities to compile for, of those that nvcc knows; later cards use the last one's PTX")
find_program(SANKAN_NVCC nvcc PATHS /usr/local/cuda/bin)

add_library(sankan_cuda_image OBJECT image.c)
target_sources(sankan_core PRIVATE $<TARGET_OBJECTS:sankan_cuda_image>)
if(NOT SANKAN_CUDA OR NOT SANKAN_NVCC OR CMAKE_CROSSCOMPILING)
  return()
endif()

execute_process(COMMAND ${SANKAN_NVCC} --list-gpu-arch OUTPUT_VARIABLE known)
foreach(architecture ${SANKAN_CUDA_ARCHITECTURES})
  if(known MATCHES "compute_${architecture}\n")
    list(APPEND targets -gencode=arch=compute_${architecture},code=sm_${architecture})
    set(newest compute_${architecture})
  endif()
endforeach()

set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
file(GLOB kernel_sources kernels/* ../gpu/tables.h)
# No contraction, as on the CPU: kernels that must agree bit for bit spell out their FMAs.
add_custom_command(
  OUTPUT ${image}
  COMMAND ${SANKAN_NVCC} -fatbin -fmad=false --threads 0 -Xfatbin=-compress-all ${targets}
          -gencode=arch=${newest},code=${newest} $<$<BOOL:${SANKAN_WERROR}>:-Werror=all-warnings>
          -o ${image} ${CMAKE_CURRENT_SOURCE_DIR}/kernels/kernels.cu
  DEPENDS ${kernel_sources}
  COMMENT "Compiling the CUDA kernels"
  COMMAND_EXPAND_LISTS
)
set_source_files_properties(image.c PROPERTIES
  OBJECT_DEPENDS ${image}
  COMPILE_DEFINITIONS SK_CUDA_IMAGE="${image}"
)
