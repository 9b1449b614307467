# The program, with a sampler that plays back the replies that a test has queued.
add_library(sampled_pick OBJECT ${PROJECT_SOURCE_DIR}/src/engine/pick.c)
target_compile_definitions(sampled_pick PRIVATE sk_job_pick=sampled_pick)
target_link_libraries(sampled_pick PRIVATE test_support)

add_executable(scripted_server scripted_pick.c ${PROJECT_SOURCE_DIR}/src/cli/published.c)
target_link_libraries(scripted_server PRIVATE sampled_pick sankan_cli test_support)
set_target_properties(scripted_server PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
