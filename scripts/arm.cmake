# Cross-builds for 64-bit Arm against the libraries that arm-libraries unpacked into the build
# folder, and runs tests under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

set(ARM_ROOT ${CMAKE_BINARY_DIR}/root CACHE PATH "")
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ARM_ROOT)
set(CMAKE_SYSROOT ${ARM_ROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${ARM_ROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${ARM_ROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu max -L ${ARM_ROOT})
