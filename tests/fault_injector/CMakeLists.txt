add_library(fault_injector MODULE calls.c injector.c)
set_target_properties(fault_injector PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
