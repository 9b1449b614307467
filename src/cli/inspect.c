#include "cli.h"

static json_object *sampling_json(const sankan_sampling *s)
{
    json_object *object = json_object_new_object();
    cli_add_real(object, "temperature", s->temperature);
    cli_add_count(object, "top_k", (uint64_t)s->top_k);
    cli_add_real(object, "top_p", s->top_p);
    cli_add_real(object, "min_p", s->min_p);
    cli_add_real(object, "presence_penalty", s->presence_penalty);
    return object;
}

static json_object *plan_json(const sankan_plan *plan)
{
    json_object *object = json_object_new_object();
    cli_add_text(object, "devices", plan->devices);
    cli_add_count(object, "n_gpu_layers", plan->n_gpu_layers);
    cli_add_count(object, "context", plan->context);
    cli_add_text(object, "kv_type", plan->kv_type);
    cli_add_text(object, "spec", plan->spec);
    cli_add_count(object, "n_slots", plan->n_slots);
    cli_add_count(object, "n_rows", plan->n_rows);
    cli_add_count(object, "weights_bytes", plan->weights_size);
    cli_add_count(object, "work_bytes", plan->work_size);
    cli_add_count(object, "cache_bytes", plan->cache_size);
    cli_add_count(object, "token_bytes", plan->token_size);
    cli_add_count(object, "slot_bytes", plan->slot_size);
    cli_add_count(object, "cache_memory_bytes", plan->cache_memory);
    return object;
}

typedef struct {
    sankan_device at[64];
    size_t n;
} device_list;

static const char *const KIND_NAMES[] = {[SANKAN_DEVICE_CPU] = "cpu",
                                         [SANKAN_DEVICE_DISCRETE] = "discrete",
                                         [SANKAN_DEVICE_INTEGRATED] = "integrated",
                                         [SANKAN_DEVICE_SOFTWARE] = "software"};

static json_object *devices_json(const device_list *devices)
{
    json_object *array = json_object_new_array();
    for (const sankan_device *d = devices->at; d < devices->at + devices->n; d++) {
        json_object *object = json_object_new_object();
        cli_add_text(object, "id", d->id);
        cli_add_text(object, "name", d->name);
        cli_add_text(object, "kind", KIND_NAMES[d->kind]);
        cli_add_count(object, "memory_bytes", d->memory);
        cli_add_text(object, "problem", d->problem.message[0] ? d->problem.message : NULL);
        cli_append(array, object);
    }
    return array;
}

static void add_model(json_object *object, const sankan_model_info *info)
{
    cli_add_text(object, "family", info->family);
    cli_add_text(object, "architecture", info->architecture);
    cli_add_text(object, "container", info->container);
    cli_add_text(object, "packing", info->packing);
    cli_add_count(object, "file_bytes", info->file_size);
    cli_add_count(object, "n_parameters", info->n_parameters);
    cli_add_count(object, "n_layers", info->n_layers);
    cli_add_count(object, "n_recurrent_layers", info->n_recurrent_layers);
    cli_add_count(object, "width", info->width);
    cli_add_count(object, "ffn_width", info->ffn_width);
    cli_add_count(object, "n_heads", info->n_heads);
    cli_add_count(object, "n_kv_heads", info->n_kv_heads);
    cli_add_count(object, "head_width", info->head_width);
    cli_add_count(object, "n_vocab", info->n_vocab);
    cli_add_count(object, "max_context", info->max_context);
    cli_add_count(object, "hadamard_block", info->hadamard_block);
    cli_add(object, "has_draft_block", json_object_new_boolean(info->has_draft_block));
    cli_add(object, "has_vision", json_object_new_boolean(info->has_vision));
    cli_add_text(object, "mmproj", info->mmproj);
    cli_add(object, "has_chat_template", json_object_new_boolean(info->chat_template != NULL));
    cli_add(object, "thinking_sampling", sampling_json(&info->thinking_sampling));
    cli_add(object, "direct_sampling", sampling_json(&info->direct_sampling));
}

static void print_sampling(const char *label, const sankan_sampling *s)
{
    printf("%-14stemperature %g, top-k %d, top-p %g, min-p %g, presence penalty %g\n", label,
           s->temperature, s->top_k, s->top_p, s->min_p, s->presence_penalty);
}

static void print_model(const sankan_model_info *info)
{
    if (info->family) printf("family        %s, by its shape\n", info->family);
    printf("file          %s, %s, %s%s\n", info->container, info->packing,
           cli_size(info->file_size).text, info->has_draft_block ? ", with a draft block" : "");
    printf("architecture  %s, %.3g billion weights\n", info->architecture,
           (double)info->n_parameters / 1e9);
    printf("layers        %zu attention, %zu DeltaNet; width %zu, feed-forward %zu\n",
           info->n_layers - info->n_recurrent_layers, info->n_recurrent_layers, info->width,
           info->ffn_width);
    printf("attention     %zu heads of %zu, %zu for keys and values; up to %zu tokens\n",
           info->n_heads, info->head_width, info->n_kv_heads, info->max_context);
    if (info->hadamard_block)
        printf("rotation      Hadamard blocks of %zu\n", info->hadamard_block);
    printf("vocabulary    %zu tokens, %s chat template\n", info->n_vocab,
           info->chat_template ? "with a" : "with no");
    if (info->has_vision) {
        const char *place = info->mmproj ? info->mmproj : "the model's own tower";
        fputs("images        with ", stdout);
        cli_write_untrusted(stdout, place, strlen(place));
        putchar('\n');
    }
    print_sampling("thinking", &info->thinking_sampling);
    print_sampling("not thinking", &info->direct_sampling);
}

static void print_plan(const sankan_plan *plan)
{
    printf("\nruns on       %s\n", plan->devices);
    printf("drafting      %s\n", plan->spec);
    printf("weights       %s\n", cli_size(plan->weights_size).text);
    printf("work space    %s, for steps of %zu tokens\n", cli_size(plan->work_size).text,
           plan->n_rows);
    printf("cache         %s when full: %zu tokens of %s in %s", cli_size(plan->cache_size).text,
           plan->context, cli_size(plan->token_size).text, plan->kv_type);
    if (plan->slot_size)
        printf(", %zu states of %s", plan->n_slots, cli_size(plan->slot_size).text);
    printf("\ntotal         %s\n",
           cli_size(plan->weights_size + plan->work_size + plan->cache_size).text);
    printf("reuse         up to %s more on the host, for kept prefixes\n",
           cli_size(plan->cache_memory).text);
}

static void print_devices(const device_list *devices)
{
    for (const sankan_device *d = devices->at; d < devices->at + devices->n; d++) {
        printf("%-14s%s, %s", d->id, d->name, cli_size(d->memory).text);
        if (d->kind != SANKAN_DEVICE_CPU) printf(", %s", KIND_NAMES[d->kind]);
        printf("%s%s\n", d->problem.message[0] ? "; not usable: " : "", d->problem.message);
    }
}

static int report(const cli_session *session, const device_list *devices)
{
    const sankan_model_info *info = session->model ? sankan_model_get_info(session->model) : NULL;
    const sankan_plan *plan = info ? sankan_engine_get_plan(session->engine) : NULL;
    if (plan && plan->notice[0]) cli_log("%s", plan->notice);
    if (session->settings.json) {
        json_object *object = json_object_new_object();
        if (info) add_model(object, info);
        if (plan) cli_add(object, "plan", plan_json(plan));
        cli_add(object, "devices", devices_json(devices));
        return cli_print_json(object);
    }
    if (info) print_model(info);
    if (plan) print_plan(plan);
    if (plan) putchar('\n');
    print_devices(devices);
    return 0;
}

int cli_inspect(cli_session *session)
{
    const cli_settings *settings = &session->settings;
    if (settings->model_path || settings->hub_name || settings->argument) {
        CLI_TRY(cli_open_model(session));
        CLI_TRY(cli_create_engine(session, &settings->engine));
    }
    device_list devices;
    devices.n = sk_min(sankan_list_devices(devices.at, SK_COUNT(devices.at)), SK_COUNT(devices.at));
    return report(session, &devices);
}
