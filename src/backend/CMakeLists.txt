target_sources(sankan_core PRIVATE load.c)
add_subdirectory(cpu)
add_subdirectory(cuda)
