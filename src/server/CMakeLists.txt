file(GLOB page_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/web/[a-z]*.html
  ${PROJECT_SOURCE_DIR}/web/[a-z]*.css ${PROJECT_SOURCE_DIR}/web/[a-z]*.js
  ${PROJECT_SOURCE_DIR}/web/[a-z]*.svg)
add_custom_command(OUTPUT page_files.c
  COMMAND ${CMAKE_COMMAND} "-DFILES=${page_files}" -DOUTPUT=page_files.c
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_page.cmake
  DEPENDS embed_page.cmake ${page_files}
  VERBATIM)

# Of the library, the server and the commands may see only sankan.h and the plumbing in base/.
set(visible ${CMAKE_CURRENT_BINARY_DIR}/visible)
file(MAKE_DIRECTORY ${visible})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/base ${visible}/base SYMBOLIC)

add_library(sankan_server STATIC
  anthropic.c
  chat_completions.c
  completions.c
  control.c
  exchange.c
  guard.c
  history.c
  http.c
  listen.c
  markdown.c
  metrics.c
  native.c
  page.c
  page_files.c
  reply.c
  report.c
  request.c
  responses.c
  responses_input.c
  routes.c
  store.c
  text.c
)
target_include_directories(sankan_server PRIVATE . PUBLIC ${PROJECT_SOURCE_DIR}/include ${visible})
target_link_libraries(sankan_server INTERFACE $<LINK_ONLY:sankan_core>)
sankan_link_packages(sankan_server json-c libcrypto libmicrohttpd md4c md4c-html)
