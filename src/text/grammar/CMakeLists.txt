target_sources(sankan_core PRIVATE
  characters.c
  constraint.c
  derive.c
  gbnf.c
  matcher.c
  numbers.c
  pattern.c
  rules.c
  schema.c
  schema_demands.c
  schema_objects.c
  schema_overlap.c
  schema_strings.c
  terms.c
  token_index.c
)
