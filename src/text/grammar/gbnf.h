/* llama.cpp's grammar notation. */
#pragma once

#include "text/grammar/terms.h"

/* Gives the rule named root. The rules are settled. */
sankan_status sk_compile_gbnf(sk_terms *t, const char *text, sk_term *root, sankan_error *err);
