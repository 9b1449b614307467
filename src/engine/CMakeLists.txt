target_sources(sankan_core PRIVATE
  cache.c
  describe.c
  engine.c
  job.c
  logprobs.c
  measure.c
  open_model.c
  pick.c
  request.c
  sampler.c
  scheduler.c
  step.c
  stream.c
)
