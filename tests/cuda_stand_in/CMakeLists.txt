# Tests put this folder's output on LD_LIBRARY_PATH, where it takes the place of NVIDIA's driver.
enable_language(CXX)
# Sanitizers cannot follow the fibers' stacks.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")

add_library(cuda_stand_in SHARED block.cpp driver.cpp kernels.cpp)
target_include_directories(cuda_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/src)
# The kernels view memory through vector types, as CUDA allows; misaligned ones fault on a GPU.
target_compile_options(cuda_stand_in PRIVATE
  -O2 -Wall -Wextra -Wno-unknown-pragmas -Wno-sign-compare -ffp-contract=off -fno-math-errno
  -fno-strict-aliasing -fcf-protection=none $<$<BOOL:${SANKAN_WERROR}>:-Werror>
)
set_source_files_properties(kernels.cpp PROPERTIES COMPILE_OPTIONS
  "-march=native;-fsanitize=alignment;-fsanitize-undefined-trap-on-error"
)
set_target_properties(cuda_stand_in PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  CXX_STANDARD 17
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cuda_stand_in
)
