#pragma once

/* Loads a shared library for the rest of the process's life. Returns NULL when there is none. */
void *sk_shared_library_open(const char *name);

void *sk_shared_library_symbol(void *library, const char *name);
