target_sources(sankan_core PRIVATE
  buffer.c
  clock.c
  error.c
  file.c
  json.c
  memory.c
)
sankan_link_packages(sankan_core json-c)
