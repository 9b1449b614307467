target_sources(sankan_core PRIVATE
  cache.c
  describe.c
  engine.c
  measure.c
  open_model.c
  request.c
  step.c
)
