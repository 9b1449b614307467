/* The chat page: its embedded files, and two libraries that it uses if the system has them. */
#include "page.h"

#include <stdio.h>

#include "base/file.h"
#include "exchange.h"

#define SYSTEM_SCRIPTS "/usr/share/javascript/"

/* Nothing inline, nothing from elsewhere, and no string that a script hands over becomes HTML. */
const char SV_PAGE_POLICY[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types highlighter";

static const char *type_of(const char *name)
{
    static const char *const TYPES[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
        {".woff2", "font/woff2"},
    };
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < SK_COUNT(TYPES); i++)
        if (strcmp(ending, TYPES[i][0]) == 0) return TYPES[i][1];
    return NULL;
}

static bool write_embedded(sv_exchange *x, const char *name)
{
    const sv_page_file *file = SV_PAGE_FILES;
    while (file->name && strcmp(file->name, name) != 0) file++;
    sv_append(&x->out, file->bytes, file->size);
    return file->name;
}

static bool is_library_file(const char *name)
{
    static const char *const NAMES[] = {"highlight.js/highlight.min.js", "katex/katex.min.js",
                                        "katex/katex.min.css"};
    static const char FONTS[] = "katex/fonts/";
    for (size_t i = 0; i < SK_COUNT(NAMES); i++)
        if (strcmp(name, NAMES[i]) == 0) return true;
    if (strncmp(name, FONTS, strlen(FONTS)) != 0) return false;
    return strcmp(name + strlen(FONTS) + strcspn(name + strlen(FONTS), "./"), ".woff2") == 0;
}

static bool write_installed(sv_exchange *x, const char *name)
{
    enum { MAX_SIZE = 16 << 20 };
    char path[256];
    return is_library_file(name) &&
           snprintf(path, sizeof path, SYSTEM_SCRIPTS "%s", name) < (int)sizeof path &&
           !sk_file_read_text(path, MAX_SIZE, &x->out.bytes, NULL);
}

void sv_page(sv_exchange *x)
{
    const char *name = *x->name ? x->name : "index.html";
    if (x->server->options.no_page)
        sv_refuse(x, 404, "the chat page is turned off (--no-webui)");
    else if (write_embedded(x, name) || write_installed(x, name))
        x->content_type = type_of(name);
    else
        sv_refuse(x, 404, "the page has no such file, or its library is not installed");
}
