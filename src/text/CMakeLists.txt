target_sources(sankan_core PRIVATE tokenizer.c tokenizer_bpe.c tokenizer_normalize.c)
sankan_link_packages(sankan_core libpcre2-8 libutf8proc libxxhash)

add_subdirectory(jinja)
