#pragma once

#include <cstddef>

struct cu_function {
    const char *name;
    void (*run)(const void *args);
    size_t args_size;
    unsigned most_threads;
    size_t most_shared;
};

/* NULL when there is no such kernel. */
cu_function *find_kernel(const char *name);
