target_sources(sankan_core PRIVATE
  assemble.c
  checkpoint.c
  conventions.c
  draft_block.c
  folder.c
  gguf.c
  gguf_header.c
  gguf_tensors.c
  gguf_vocabulary.c
  hadamard_contract.c
  huggingface.c
  huggingface_config.c
  huggingface_vocabulary.c
  k_quants.c
  mmproj.c
  mlx.c
  ninfer.c
  ninfer_directory.c
  ninfer_names.c
  ninfer_rotation.c
  ninfer_version_2.c
  packing.c
  pieces.c
  rope.c
  rotation.c
  safetensors.c
  settings.c
  source.c
  tensor.c
  tensor_names.c
  tokenizer_lists.c
  tower.c
  tower_readers.c
  tree.c
  vocabulary.c
)
sankan_link_packages(sankan_core libxxhash)

target_sources(sankan_core PRIVATE
  hub.c
  hub_cache.c
  hub_choice.c
  hub_http.c
  hub_listing.c
  hub_settings.c
)
sankan_link_packages(sankan_core libcurl libcrypto)

add_subdirectory(image)

add_subdirectory(convert)
