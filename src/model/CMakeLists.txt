target_sources(sankan_core PRIVATE
  embed.c
  fit.c
  forward.c
  model.c
  place.c
  self_check.c
)
