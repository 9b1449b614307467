# Outside the library, and without its include folders: the server may see only sankan.h.
add_library(sankan_server STATIC
  anthropic.c
  chat_completions.c
  completions.c
  exchange.c
  guard.c
  history.c
  http.c
  listen.c
  metrics.c
  native.c
  reply.c
  report.c
  request.c
  responses.c
  responses_input.c
  routes.c
  store.c
  text.c
)
target_include_directories(sankan_server PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(sankan_server INTERFACE $<LINK_ONLY:sankan_core>)
sankan_link_packages(sankan_server json-c libcrypto libmicrohttpd libutf8proc)
