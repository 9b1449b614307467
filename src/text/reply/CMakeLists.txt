target_sources(sankan_core PRIVATE
  call_json.c
  call_tags.c
  calls.c
  output.c
  reply.c
  values.c
)
