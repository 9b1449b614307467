target_sources(sankan_core PRIVATE
  backend.c
  best.c
  matrices.c
  memory.c
  step.c
)
