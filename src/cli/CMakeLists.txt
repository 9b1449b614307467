# The commands are a library of objects so that tests can link them with scripted parts.
add_library(sankan_cli OBJECT
  attachments.c
  bench.c
  chat.c
  check.c
  commands.c
  completions.c
  convert.c
  editor.c
  input.c
  inspect.c
  json.c
  keys.c
  logits.c
  main.c
  manual.c
  options.c
  output.c
  parse.c
  perplexity.c
  pull.c
  reply.c
  run.c
  serve.c
  session.c
  statistics.c
  template.c
  terminal.c
  tokenize.c
)
# Linked without its include folders: the commands see what the server does.
target_link_libraries(sankan_cli INTERFACE $<LINK_ONLY:sankan_core> $<$<PLATFORM_ID:Darwin>:iconv>)
target_link_libraries(sankan_cli PUBLIC sankan_server)
sankan_link_packages(sankan_cli json-c libcrypto libedit)

add_executable(sankan published.c)
target_link_libraries(sankan PRIVATE sankan_cli)
