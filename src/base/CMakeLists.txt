target_sources(sankan_core PRIVATE
  buffer.c
  clock.c
  cpu_features.c
  disk.c
  error.c
  file.c
  json.c
  memory.c
  random.c
)
sankan_link_packages(sankan_core json-c)
