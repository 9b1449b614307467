# Gathers the package in the build folder, where tests import it, and installs that into a wheel.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
set(package ${CMAKE_CURRENT_BINARY_DIR}/sankan)
set(header ${PROJECT_SOURCE_DIR}/include/sankan.h)

file(GLOB sources CONFIGURE_DEPENDS sankan/*.py sankan/*.pyi sankan/py.typed)
add_custom_command(
  OUTPUT ${package}/_ffi.py
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${package}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${package}
  COMMAND ${CMAKE_COMMAND} -E copy ${sources} $<TARGET_FILE:sankan> ${package}
  # One name on every system, which is no module's.
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:sankan_shared> ${package}/libsankan.so
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/declare.py ${header} ${package}/_ffi.py
  DEPENDS ${sources} ${header} declare.py sankan sankan_shared
  COMMENT "Gathering the Python package"
  VERBATIM
)
add_custom_target(python_package ALL DEPENDS ${package}/_ffi.py)

install(DIRECTORY ${package} DESTINATION . USE_SOURCE_PERMISSIONS COMPONENT python EXCLUDE_FROM_ALL)
