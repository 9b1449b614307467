/* The files of web/, which embed_page.cmake writes out as C. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *name;
    const unsigned char *bytes;
    size_t size;
} sv_page_file;

/* Ends with a file that has no name. */
extern const sv_page_file SV_PAGE_FILES[];
