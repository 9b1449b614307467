# The shared library, what `cmake --install` installs, and the .deb.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Callers allocate sankan.h's structs, which grow between releases. So each minor version has its
# own soname.
file(CONFIGURE OUTPUT shared.c CONTENT "/* Everything comes from sankan_core. */\n")
add_library(sankan_shared SHARED ${CMAKE_CURRENT_BINARY_DIR}/shared.c)
target_link_libraries(sankan_shared PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,sankan_core>)
target_include_directories(sankan_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(sankan_shared PROPERTIES
  OUTPUT_NAME sankan
  EXPORT_NAME sankan
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
)

install(TARGETS sankan)
install(TARGETS sankan_shared EXPORT sankan)
install(FILES ../include/sankan.h TYPE INCLUDE)
install(FILES ../README.md ../CHANGELOG.md ../LICENSE TYPE DOC)
install(DIRECTORY ../docs ../deploy TYPE DOC)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sankan)
write_basic_package_version_file(sankanConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT sankan NAMESPACE sankan:: FILE sankanConfig.cmake DESTINATION ${cmake_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sankanConfigVersion.cmake DESTINATION ${cmake_folder})

# The file finds the rest from where it lies, since the prefix may be chosen while installing.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(sankan.pc.in sankan.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sankan.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

add_custom_target(installable ALL DEPENDS sankan sankan_shared)

# Installs what the program prints when it is given the arguments that follow.
function(sankan_install_output name folder)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/printed/${name})
  add_custom_command(
    OUTPUT ${file}
    COMMAND sankan ${ARGN} > ${file}
    DEPENDS sankan
    COMMENT "Printing ${folder}/${name}"
  )
  target_sources(installable PRIVATE ${file})
  install(FILES ${file} DESTINATION ${folder})
endfunction()

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/printed)
  set(data ${CMAKE_INSTALL_DATADIR})
  sankan_install_output(sankan.1 ${CMAKE_INSTALL_MANDIR}/man1 manual)
  sankan_install_output(sankan ${data}/bash-completion/completions completions bash)
  sankan_install_output(_sankan ${data}/zsh/site-functions completions zsh)
  sankan_install_output(sankan.fish ${data}/fish/vendor_completions.d completions fish)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The sankan project")
set(CPACK_PACKAGE_DESCRIPTION "It chats in the terminal and serves the OpenAI and Anthropic APIs, on a CPU
or a GPU. The package holds the program, the C library and its header.")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian_layout.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libjs-katex, libjs-highlight.js")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libvulkan1)
include(CPack)
