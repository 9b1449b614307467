target_sources(sankan_core PRIVATE
  convert.c
  copy.c
  describe.c
  gguf.c
  gguf_keys.c
  items.c
  mlx.c
  ninfer.c
  packings.c
  recode.c
  text_files.c
)
