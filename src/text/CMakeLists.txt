target_sources(sankan_core PRIVATE digits.c listings.c markup.c tools.c)
sankan_link_packages(sankan_core libpcre2-8 libutf8proc libxxhash)

foreach(part tokenizer jinja prompt reply grammar)
  add_subdirectory(${part})
endforeach()
