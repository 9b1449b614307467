/* Building JSON. A lack of memory is remembered, and checked for once, when the text is made. */
#include "cli.h"

static bool json_failed;

void cli_append(json_object *array, json_object *value)
{
    sk_json_push(array, value, &json_failed);
}

void cli_add(json_object *object, const char *key, json_object *value)
{
    sk_json_put(object, key, value, &json_failed);
}

void cli_add_count(json_object *object, const char *key, uint64_t count)
{
    cli_add(object, key, json_object_new_uint64(count));
}

void cli_add_real(json_object *object, const char *key, double real)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.7g", real);
    cli_add(object, key, json_object_new_double_s(real, digits));
}

void cli_add_text(json_object *object, const char *key, const char *text)
{
    if (text)
        cli_add(object, key, json_object_new_string(text));
    else if (!object || json_object_object_add(object, key, NULL))
        json_failed = true;
}

const char *cli_spell_json(json_object *value, int flags)
{
    return value && !json_failed ? sk_json_spell(value, flags, NULL) : NULL;
}

bool cli_json_failed(void)
{
    return json_failed;
}

int cli_print_json(json_object *value)
{
    int flags = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    const char *text = cli_spell_json(value, flags);
    if (text) puts(text);
    json_object_put(value);
    return text ? 0 : cli_out_of_memory();
}
