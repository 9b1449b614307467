target_sources(sankan_core PRIVATE
  affix.c
  arena.c
  buffer.c
  cgroup.c
  clock.c
  cores.c
  cpu_features.c
  disk.c
  error.c
  file.c
  json.c
  memory.c
  pending.c
  pool.c
  random.c
  shared_library.c
  staging.c
  thread.c
  turns.c
  utf8.c
)
sankan_link_packages(sankan_core json-c hwloc libutf8proc)
