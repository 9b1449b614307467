# Run by CPack on the installed files, where Debian's layout differs from the usual one.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(RENAME ${share}/doc/sankan/LICENSE ${share}/doc/sankan/copyright)
execute_process(COMMAND gzip -9n ${share}/man/man1/sankan.1 COMMAND_ERROR_IS_FATAL ANY)
