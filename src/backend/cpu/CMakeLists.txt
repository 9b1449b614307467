# A build is a set of instructions. Each tier has a build of its own name; the others add
# instructions that only the integer matrix kernels use. A build's name starts with its tier's.
set(tiers c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND tiers avx2 avx512)
  set(flags_avx2 -mavx2 -mfma -mf16c -mbmi2)
  set(flags_avx2_vnni ${flags_avx2} -mavxvnni)
  set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set(flags_avx512_vnni ${flags_avx512} -mavx512vnni)
  set(flags_avx512_vbmi ${flags_avx512_vnni} -mavx512vbmi)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND tiers neon)
  set(flags_neon -march=armv8.2-a+dotprod)
  set(flags_neon_i8mm -march=armv8.2-a+dotprod+i8mm)
endif()

# Compiles the sources that follow BUILD with its instructions; see tier.h.
function(sankan_build_sources build)
  set(target sankan_${build})
  if(NOT TARGET ${target})
    string(REGEX REPLACE "_.*" "" tier ${build})
    string(TOUPPER ${tier} tier)
    add_library(${target} OBJECT)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
    target_compile_options(${target} PRIVATE ${flags_${build}})
    target_compile_definitions(${target} PRIVATE SK_TIER_${tier} SK_TIER_SUFFIX=_${build})
    target_sources(sankan_core PRIVATE $<TARGET_OBJECTS:${target}>)
  endif()
  target_sources(${target} PRIVATE ${ARGN})
endfunction()

# Compiles the sources once per tier.
function(sankan_tier_sources)
  foreach(tier ${tiers})
    sankan_build_sources(${tier} ${ARGN})
  endforeach()
endfunction()

target_sources(sankan_core PRIVATE mixers.c mixers/attention.c mixers/best.c mixers/deltanet.c)
foreach(build c avx2 avx2_vnni avx512 avx512_vnni neon)
  if(build STREQUAL "c" OR DEFINED flags_${build})
    sankan_build_sources(${build} mixers/kernels.c mixers/attention_kernel.c mixers/best_kernel.c
                         mixers/deltanet_kernel.c mixers/kv_cache_kernel.c)
  endif()
endforeach()

target_sources(sankan_core PRIVATE backend.c kernels.c matrix/project.c)
sankan_build_sources(c matrix/rows.c matrix/floats.c matrix/reference.c)
