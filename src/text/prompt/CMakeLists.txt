target_sources(sankan_core PRIVATE
  chat.c
  checkpoints.c
  content.c
  messages.c
  prompt.c
)
