#include "base/shared_library.h"

#include <dlfcn.h>

void *sk_shared_library_open(const char *name)
{
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

void *sk_shared_library_symbol(void *library, const char *name)
{
    return dlsym(library, name);
}
