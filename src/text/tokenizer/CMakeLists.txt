target_sources(sankan_core PRIVATE
  bpe.c
  normalize.c
  tokenizer.c
)
