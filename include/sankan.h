/* sankan: an inference engine for ternary Bonsai models. docs/c-api.md has an example.
 *
 * A model is an open file: its shape, tokenizer and chat template. An engine is a model loaded on
 * to devices. A stream is the reply to one request. Each keeps alive what it needs, so they may be
 * closed in any order; the close functions accept NULL, and must be the last call on their handle.
 * Every other function may be called from any thread at any time, unless it says otherwise.
 *
 * Arguments are only borrowed for the call. A call that fails leaves its results unwritten and its
 * handles usable. Text is UTF-8. The library never prints and never exits. */
#ifndef SANKAN_H
#define SANKAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum {
    SANKAN_OK,
    SANKAN_E_ARGUMENT,    /* an option or request that cannot be honoured */
    SANKAN_E_IO,          /* a file could not be read or written */
    SANKAN_E_FORMAT,      /* damaged or malformed input */
    SANKAN_E_UNSUPPORTED, /* well-formed input of a kind that sankan does not run */
    SANKAN_E_MEMORY,
    SANKAN_E_FULL, /* the context has no room */
    SANKAN_E_NETWORK,
    SANKAN_E_DEVICE,
    SANKAN_E_CANCELLED,
} sankan_status;

/* One line naming the cause and, where there is one, the remedy. Every `err` may be NULL. */
typedef struct {
    char message[512];
} sankan_error;

const char *sankan_version(void);

/* Releases a result that is marked "for sankan_free". */
void sankan_free(void *memory);

/* Hears, on the caller's thread, how many bytes of a long job are done. `what` is the file being
 * fetched, or NULL. Returning false stops the job with SANKAN_E_CANCELLED. May be NULL. */
typedef bool sankan_progress(void *context, const char *what, uint64_t done, uint64_t total);

/* ---- Models ---- */

enum {
    SANKAN_PULL_UPDATE = 1,    /* ask the hub, even if the model is cached */
    SANKAN_PULL_NO_MMPROJ = 2, /* leave out the file that a GGUF model needs for images */
};

/* Makes sure that "OWNER/REPO[:TAG]" is in the Hugging Face cache, and gives its path, for
 * sankan_free. A cached model touches the network only to update. On success the message is empty,
 * unless it says that the hub was out of reach and the cached copy is being used. */
sankan_status sankan_pull(const char *name, unsigned flags, sankan_progress *progress,
                          void *context, char **path, sankan_error *err);

/* Whether what a user gave as a model is for sankan_pull rather than a path: it has the form
 * "OWNER/REPO[:TAG]", no such path exists, and REPO does not end as a model file's name does. */
bool sankan_is_hub_name(const char *name);

typedef struct sankan_model sankan_model;

/* Zero or NULL means "choose". */
typedef struct {
    const char *chat_template; /* Jinja text to use in place of the model's own */
    /* The vision tower's GGUF file. By default the model's own tower, or an mmproj file beside it.
     * A tower's weights are read when an engine meets its first image. */
    const char *mmproj;
    bool no_mmproj;                            /* read no images */
    bool no_mmproj_offload;                    /* run the tower on the CPU, even beside a GPU */
    size_t image_min_tokens, image_max_tokens; /* images are resized to fit; 64 and 1024 */
} sankan_model_options;

/* `path` is a GGUF or .ninfer file, or a Hugging Face or MLX folder. `options` may be NULL. No
 * weights are read. */
sankan_status sankan_model_open(sankan_model **model, const char *path,
                                const sankan_model_options *options, sankan_error *err);
void sankan_model_close(sankan_model *model);

/* Applied in this order. */
typedef struct {
    int32_t penalty_window; /* how many of the last tokens are penalised; -1 for all */
    float repeat_penalty;   /* 1 for none */
    float frequency_penalty, presence_penalty;
    int32_t top_k; /* 0 for no limit */
    float top_p, min_p;
    float temperature; /* 0 always takes the likeliest token */
} sankan_sampling;

typedef struct {
    const char *family;       /* the release that has this shape, such as "Bonsai 2 27B", or NULL */
    const char *architecture; /* "qwen35", "qwen3", "bitnet" or "llama" */
    const char *container;
    const char *packing; /* of most of the weights */
    uint64_t file_size, n_parameters;
    size_t n_layers, n_recurrent_layers;
    size_t width, ffn_width, n_heads, n_kv_heads, head_width;
    size_t n_vocab, max_context;
    size_t hadamard_block; /* 0 when the weights are not rotated */
    bool has_draft_block;
    const char *chat_template;    /* its text; or NULL, and chats are laid out as plain ChatML */
    int32_t bos_token, eos_token; /* -1 for none */
    sankan_sampling thinking_sampling, direct_sampling; /* the defaults in each mode */
    bool has_vision;                                    /* requests may have images */
    const char *mmproj; /* the file that the vision tower is in, if not the model's; or NULL */
} sankan_model_info;

/* Valid until the model is closed. */
const sankan_model_info *sankan_model_get_info(const sankan_model *model);

/* What the chat template was seen to do with probes. */
typedef struct {
    bool tools;     /* shows the model the tools on offer */
    bool reasoning; /* can turn reasoning on and off */
    bool tiers;     /* tells low, medium and xhigh effort apart */
} sankan_chat_traits;

/* Fails if the template cannot be run. */
sankan_status sankan_model_get_chat_traits(sankan_model *model, sankan_chat_traits *traits,
                                           sankan_error *err);

enum {
    SANKAN_ADD_BOS = 1,        /* start with the BOS token, if the model wants one */
    SANKAN_PARSE_SPECIALS = 2, /* spellings such as <|im_end|> become their tokens */
};

/* `*tokens` is for sankan_free. Ill-formed UTF-8 is read as U+FFFD. */
sankan_status sankan_tokenize(const sankan_model *model, const char *text, size_t size,
                              unsigned flags, int32_t **tokens, size_t *n_tokens,
                              sankan_error *err);

/* The bytes of a token: not terminated, maybe part of a character, and valid until the model is
 * closed. An unknown token has none. */
const char *sankan_token_bytes(const sankan_model *model, int32_t token, size_t *size);

/* Renders a Jinja template with the members of a JSON object. `*text` is for sankan_free. */
sankan_status sankan_render_template(const char *source, const char *variables, char **text,
                                     size_t *size, sankan_error *err);

/* ---- Converting ---- */

/* Zero or NULL means "choose". */
typedef struct {
    const char *type;   /* of the ternary matrices, such as "PTQ1_0"; see docs/convert.md */
    const char *mtp;    /* a file with an MTP head to attach, in place of the model's own */
    const char *mmproj; /* a vision tower to take, in place of the one in or beside the model */
    bool no_mmproj;     /* leave the tower out */
    size_t n_threads;
    sankan_progress *progress; /* the total is 0 until it is known */
    void *context;
} sankan_convert_options;

/* Writes the model at `input` to `output`: a .gguf file, a .ninfer file, or else a new folder for
 * an MLX pack. What would change a ternary code or scale gives SANKAN_E_UNSUPPORTED. A failure
 * leaves `output` as it was. `*notes`, for sankan_free, has a line for each thing that was rounded,
 * left out, or kept in a further file. `options` and `notes` may be NULL. */
sankan_status sankan_convert(const char *input, const char *output,
                             const sankan_convert_options *options, char **notes,
                             sankan_error *err);

/* ---- Engines ---- */

typedef enum {
    SANKAN_DEVICE_CPU,
    SANKAN_DEVICE_DISCRETE,
    SANKAN_DEVICE_INTEGRATED, /* a GPU that shares the host's memory */
    SANKAN_DEVICE_SOFTWARE,   /* a GPU in name only; "auto" never picks one */
} sankan_device_kind;

typedef struct {
    char id[16]; /* for sankan_engine_options, such as "vulkan:0" */
    char name[96];
    sankan_device_kind kind;
    size_t memory;        /* bytes */
    sankan_error problem; /* why it cannot be used, or empty */
} sankan_device;

/* Describes up to `capacity` of this machine's devices, and returns how many there are. */
size_t sankan_list_devices(sankan_device *devices, size_t capacity);

/* Zero or NULL means "choose". */
typedef struct {
    const char *device;   /* "auto", "cpu", "cuda", "vulkan", or a device's id */
    const char *cpu_tier; /* "auto", or an instruction set such as "avx2"; "c" is the reference */
    size_t n_threads;
    bool limit_gpu_layers;
    size_t n_gpu_layers;
    size_t gpu_memory; /* a cap, in bytes */
    bool gpu_compact;  /* use the consumer cards' layout and kernels on any card */

    /* "int8" (the default), "int4", "f16", "f32", or a name from llama.cpp or NInfer. Keys and
     * values share one type: when both are given, the more precise. */
    const char *kv_type, *kv_value_type;
    size_t context;   /* tokens that the cache holds, over all requests */
    size_t n_streams; /* requests that run at once; by default 1. Others wait their turn */
    /* Sequence states: one for each running request, while the others keep prefixes for reuse.
     * By default n_streams, and at least 3. */
    size_t n_slots;
    size_t n_rows;    /* tokens in one step */
    size_t n_outputs; /* tokens with logits in one step; at least n_streams */
    size_t n_layers;  /* run only the first layers: of use for comparing devices quickly */

    /* Bytes of host memory for the prefixes that the slots and the context have no room for. By
     * default a share of what is free, or none if n_slots is given. See docs/caching.md. */
    size_t cache_memory;
    const char *cache_dir; /* where they outlive the process; without it nothing is written */
    size_t cache_dir_size; /* bytes */

    /* Drafting, which changes only the speed; see docs/drafting.md. */
    const char *spec; /* "auto", "off", "lookup", "mtp", or a name from llama.cpp */
    /* The most drafts for a reply in one step, up to 31. With "lookup" or "mtp", always so many. */
    size_t draft_tokens;
    const char *draft_model; /* a file with the MTP head to use in place of the model's own */
} sankan_engine_options;

/* What was chosen. Sizes are bytes, over all devices. */
typedef struct {
    const char *devices; /* such as "CPU (AVX2, 8 threads)" */
    const char *notice;  /* something that the user should be told, or "" */
    const char *kv_type;
    size_t context; /* the most tokens that one request and its reply may have */
    size_t n_streams, n_slots, n_rows;
    size_t n_layers, n_gpu_layers;
    size_t weights_size, work_size;
    size_t cache_size; /* when full */
    size_t token_size, slot_size;
    size_t cache_memory; /* on the host, beyond cache_size */
    const char *spec;    /* how it drafts: "off", "lookup", or "mtp", which also uses lookup */
} sankan_plan;

typedef struct sankan_engine sankan_engine;

/* Chooses devices and sizes, and reads no weights. `options` may be NULL. */
sankan_status sankan_engine_create(sankan_engine **engine, sankan_model *model,
                                   const sankan_engine_options *options, sankan_error *err);

/* Valid until the engine is closed. */
const sankan_plan *sankan_engine_get_plan(const sankan_engine *engine);

/* Reads the weights, once. Requests submitted earlier wait for it. After a failure they end with
 * the error SANKAN_E_CANCELLED, and the engine can only be closed. */
sankan_status sankan_engine_load(sankan_engine *engine, sankan_progress *progress, void *context,
                                 sankan_error *err);

/* Cancels unfinished requests, and waits for the step under way and for what cache_dir is to keep.
 */
void sankan_engine_close(sankan_engine *engine);

typedef struct {
    size_t n_running, n_waiting; /* requests */
    size_t n_cache_tokens;       /* of the context, running or kept, in whole pages of 64 */
    /* Totals. Prompt tokens are those that were computed, and not those that were cached. */
    uint64_t n_prompt_tokens, n_cached_tokens, n_reply_tokens, n_steps;
    double prompt_seconds, reply_seconds;
    /* Totals. An image in a cached prefix is neither decoded nor encoded again. */
    uint64_t n_decoded_images, n_encoded_images;
    double image_seconds; /* in the vision tower */
    /* Totals: drafts that steps verified, those that were kept, and replies' steps with any. */
    uint64_t n_drafted, n_accepted, n_draft_rounds;
} sankan_stats;

/* Never waits for a step, or for loading. */
sankan_stats sankan_engine_get_stats(sankan_engine *engine);

typedef struct {
    size_t n_tokens;
    uint64_t size; /* of the file */
} sankan_saved;

/* Write the latest conversation to a file; read one back; and forget all that is kept in memory.
 * They work while requests run. Reading gives SANKAN_E_FORMAT for a damaged file, and
 * SANKAN_E_ARGUMENT for one from another model or cache layout. */
sankan_status sankan_cache_save(sankan_engine *engine, const char *path, sankan_saved *saved,
                                sankan_error *err);
sankan_status sankan_cache_restore(sankan_engine *engine, const char *path, sankan_saved *saved,
                                   sankan_error *err);
sankan_status sankan_cache_erase(sankan_engine *engine, size_t *n_tokens, sankan_error *err);

/* ---- Requests ---- */

/* In a request, this in an integer and NaN in a float mean "the default". */
#define SANKAN_DEFAULT INT32_MIN

typedef struct {
    int32_t token;
    float bias; /* added to the logit; -INFINITY bans the token */
} sankan_logit_bias;

typedef enum {
    SANKAN_TOOLS_AUTO,
    SANKAN_TOOLS_NONE,     /* the tools stay in the prompt, and none can be called */
    SANKAN_TOOLS_REQUIRED, /* the answer is made of calls */
} sankan_tool_choice;

enum { SANKAN_MAX_TOP_LOGPROBS = 20 };

typedef struct {
    int32_t token;
    float logprob;
} sankan_logprob;

/* The bytes of a JPEG, PNG or WebP file. docs/images.md has the limits. */
typedef struct {
    const void *data;
    size_t size;
} sankan_image;

/* Start from sankan_default_request(), and set one of `messages`, `text` and `tokens`. */
typedef struct {
    /* JSON in the shapes of OpenAI's Chat Completions. What it holds never becomes a control
     * token. A tool with "defer_loading": true may be called, but is left out of the prompt. */
    const char *messages;
    const char *tools;              /* or NULL */
    const char *template_variables; /* a JSON object, or NULL */

    const char *text; /* to be continued as it is; spellings of special tokens are parsed */
    size_t text_size;
    const int32_t *tokens;
    size_t n_tokens;

    int32_t max_tokens; /* by default, or at -1, as many as the context has room for */
    sankan_sampling sampling;
    uint64_t seed; /* a fresh one in each default request */
    const sankan_logit_bias *logit_bias;
    size_t n_logit_bias;
    const char *const *stops; /* matched in the answer, never in the reasoning */
    size_t n_stops;
    bool ignore_eos; /* never pick a token that ends the reply */

    const char *reasoning_effort; /* "off", "low", "medium" (the default) or "xhigh" */
    /* Tokens of reasoning, after which it is closed: by default 16384, or no limit at "xhigh".
     * Unless this is -1, reasoning is also closed at three quarters of the output limit. */
    int32_t reasoning_budget;
    const char *reasoning_budget_message; /* what the model is then made to say, or NULL */

    /* Constraints on what follows the reasoning; see docs/constraints.md. One that cannot be
     * enforced is refused. A tool whose function has "strict": true gets valid arguments. */
    const char *json_schema; /* JSON text, or NULL. JSON mode is {"type": "object"} */
    const char *grammar;     /* GBNF, or NULL; not together with json_schema */
    sankan_tool_choice tool_choice;
    const char *tool_name; /* or NULL; makes the answer one call of this tool */
    bool single_call;      /* end the reply after its first call */

    bool no_cache; /* neither reuse a prefix nor keep one */

    bool token_events;     /* send SANKAN_EVENT_TOKEN */
    bool logprobs;         /* the same, with the model's own log-probabilities */
    size_t n_top_logprobs; /* and with so many of the likeliest tokens */

    /* A user's or a tool's message shows one with the part {"type": "image", "index": N}. It may
     * instead hold its own, as an "image_url" part with a data: URL; no other URL is ever opened.
     * In `text` or `tokens`, there must be an <|image_pad|> for each of these, if there are any. */
    const sankan_image *images;
    size_t n_images;
} sankan_request;

sankan_request sankan_default_request(void);

/* The `reasoning_effort` that a client's word, such as "minimal" or "max", stands for. NULL for
 * NULL, and for a word that is not in docs/chat.md. */
const char *sankan_effort_tier(const char *word);

/* The prompt that the model would read, with an <|image_pad|> for each row of an image. Only the
 * images' headers are read. `*tokens` is for sankan_free. */
sankan_status sankan_request_tokens(sankan_model *model, const sankan_request *request,
                                    int32_t **tokens, size_t *n_tokens, sankan_error *err);

typedef enum {
    SANKAN_FINISH_END,        /* the model ended its turn */
    SANKAN_FINISH_TOOL_CALLS, /* the same, with calls to be answered */
    SANKAN_FINISH_STOP,       /* a stop string */
    SANKAN_FINISH_LENGTH,     /* max_tokens */
    SANKAN_FINISH_CONTEXT,    /* the context is full */
    SANKAN_FINISH_CANCELLED,
    SANKAN_FINISH_ERROR,
} sankan_finish_reason;

/* Valid until the stream is closed. */
typedef struct {
    sankan_finish_reason reason;
    const char *stop;     /* SANKAN_FINISH_STOP: the string that was met */
    sankan_status status; /* SANKAN_FINISH_ERROR: what went wrong */
    sankan_error error;

    size_t n_prompt, n_cached; /* the cached tokens are among the prompt's */
    const int32_t *tokens;     /* the reply, with forced tokens and the one that ended it */
    size_t n_tokens, n_reasoning;
    bool budget_exhausted;

    /* Wall time: waiting to start; then until the first token; then for the other tokens. */
    double queue_seconds, prompt_seconds, reply_seconds;

    size_t n_drafted, n_accepted; /* drafts that were verified, and those that were kept */
} sankan_finish;

typedef enum {
    SANKAN_EVENT_NONE,           /* the time ran out */
    SANKAN_EVENT_PROGRESS,       /* the request has started, or more of its prompt has been read */
    SANKAN_EVENT_REASONING,      /* more of the reasoning */
    SANKAN_EVENT_TEXT,           /* more of the answer */
    SANKAN_EVENT_CALL_START,     /* the text is the name of a tool */
    SANKAN_EVENT_CALL_ARGUMENTS, /* more of its arguments: a JSON object, unless `malformed` */
    SANKAN_EVENT_CALL_END,       /* never sent for a call that was cut off */
    SANKAN_EVENT_TOKEN,          /* if asked for: each of the reply's, before the text it settles */
    SANKAN_EVENT_FINISH,         /* always the last, and repeated if more are asked for */
} sankan_event_kind;

typedef struct {
    sankan_event_kind kind;
    const char *text; /* whole characters, terminated; valid until the next event is asked for */
    size_t size;
    size_t call;                       /* in call events: which call of the reply, from 0 */
    size_t n_prompt, n_cached, n_done; /* in progress events; n_done includes n_cached */
    const sankan_finish *finish;       /* in the finish event */

    /* At the end of a call: its arguments are not JSON. Those that a model writes as JSON are sent
     * as they come, so unless the tool is strict they may have its mistakes. */
    bool malformed;

    /* In token events. `top` is valid as long as `text`. */
    sankan_logprob chosen;
    const sankan_logprob *top;
    size_t n_top;
    bool in_reasoning;
    bool forced; /* put in to close the reasoning; it was not sampled, so it has no logprobs */
} sankan_event;

typedef struct sankan_stream sankan_stream;

/* Builds the prompt on the caller's thread, and queues the request. A prompt that leaves no room
 * for a reply gives SANKAN_E_FULL. The reply's tokens depend on the request alone. */
sankan_status sankan_submit(sankan_engine *engine, const sankan_request *request,
                            sankan_stream **stream, sankan_error *err);

typedef struct {
    size_t n_tokens;
    bool will_reason; /* the reply is expected to start with reasoning */
} sankan_prompt;

/* What the request's prompt came to. It is known at once. */
sankan_prompt sankan_stream_get_prompt(const sankan_stream *stream);

/* Waits at most `seconds`, or without limit if that is negative. One thread at a time. Events are
 * kept until they are read, so a slow reader never holds up the engine. */
sankan_event sankan_stream_next(sankan_stream *stream, double seconds);

/* Ends the reply after the step under way. What was computed is kept for reuse. It only sets a
 * flag, so a signal handler may call it. */
void sankan_stream_cancel(sankan_stream *stream);

/* Makes the model answer now: after the step under way, its reasoning is closed as when the budget
 * is spent. An answer that has begun goes on unchanged. It too only sets a flag. */
void sankan_stream_end_reasoning(sankan_stream *stream);

/* Also cancels, and does not wait. */
void sankan_stream_close(sankan_stream *stream);

/* ---- Measuring ----
 * These run on the caller's thread, once no request is running. New requests wait for them. */

/* Receives the n_vocab logits that follow tokens[position]. Returning false stops the run with
 * SANKAN_E_CANCELLED. It may not wait for the engine. */
typedef bool sankan_logits_sink(void *context, size_t position, const float *logits);

typedef struct {
    const int32_t *tokens;
    size_t n_tokens;
    size_t first_output; /* earlier positions need no logits */
    bool as_reply;       /* use the arithmetic of replies; on a GPU, that of prompts differs */
    sankan_logits_sink *sink;
    void *context;
    /* Or NULL. Room for the rows from first_output on, which are then written straight there, and
     * need no sink. */
    float *logits;
    sankan_progress *progress; /* hears how many tokens are done, also while requests run */
} sankan_evaluation;

/* Runs the tokens from an empty state. Logits that are not finite are an error. */
sankan_status sankan_evaluate(sankan_engine *engine, const sankan_evaluation *evaluation,
                              sankan_error *err);

/* Each of `n_streams` sequences starts with `depth` tokens cached. Either they read a prompt of
 * `n_prompt` tokens, or they take `n_steps` steps of `n_rows` tokens with candidates for each. */
typedef struct {
    size_t n_streams, depth;
    size_t n_prompt;
    size_t n_steps, n_rows;
    bool warm_up;
} sankan_trial;

/* Gives the seconds that each of `n_repeats` runs took. */
sankan_status sankan_time_trial(sankan_engine *engine, const sankan_trial *trial, size_t n_repeats,
                                double *seconds, sankan_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
