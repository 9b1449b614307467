target_sources(sankan_core PRIVATE tokenizer.c tokenizer_bpe.c tokenizer_normalize.c)
sankan_link_packages(sankan_core libpcre2-8 libutf8proc libxxhash)

target_sources(sankan_core PRIVATE
  listings.c
  prompt.c
  prompt_chat.c
  prompt_checkpoints.c
  prompt_content.c
  prompt_messages.c
  reply.c
  reply_call_json.c
  reply_call_tags.c
  reply_calls.c
  reply_output.c
  reply_types.c
)
add_subdirectory(jinja)
add_subdirectory(grammar)
