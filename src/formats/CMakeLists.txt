target_sources(sankan_core PRIVATE
  assemble.c
  checkpoint.c
  gguf.c
  gguf_header.c
  gguf_tensors.c
  gguf_vocabulary.c
  hadamard_contract.c
  packing.c
  rope.c
  rotation.c
  settings.c
  source.c
  tensor.c
  vocabulary.c
)
sankan_link_packages(sankan_core libxxhash)
