target_sources(sankan_core PRIVATE
  cache_io.c
  devices.c
  drafting.c
  embed.c
  fit.c
  forward.c
  model.c
  place.c
  race.c
  self_check.c
  vision.c
  vision_check.c
  vision_load.c
)
