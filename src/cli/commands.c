#include "options.h"

#define MODEL "(-m PATH | -hf REPO[:TAG])"

const cli_command CLI_COMMANDS[] = {
    {"run", CLI_RUN, cli_run, MODEL " [-p PROMPT]", "Answer a prompt, or chat in the terminal"},
    {"serve", CLI_SERVE, cli_serve, MODEL " [--port N]",
     "Serve the OpenAI, Anthropic and llama-server APIs"},
    {"pull", CLI_PULL, cli_pull, "REPO[:TAG]", "Download a model, and print its path"},
    {"convert", CLI_CONVERT, cli_convert, "MODEL (OUT.gguf | OUT.ninfer | FOLDER) [--type TYPE]",
     "Rewrite a model in another packing or container"},
    {"inspect", CLI_INSPECT, cli_inspect, "[" MODEL "] [--json]",
     "List the devices; describe a model and the memory it needs"},
    {"check", CLI_CHECK, cli_check, MODEL,
     "Test this device, and a published file, for right answers"},
    {"bench", CLI_BENCH, cli_bench, MODEL " [-p N,...] [-n N,...] [-d N,...]",
     "Time prompts and decoding"},
    {"perplexity", CLI_PERPLEXITY, cli_perplexity, MODEL " -f FILE",
     "Measure how well the model predicts a text"},
    {"logits", CLI_LOGITS, cli_logits, MODEL " --tokens FILE -o OUT",
     "Write the logits that follow each token"},
    {"tokenize", CLI_TOKENIZE, cli_tokenize, MODEL " < TEXT", "Turn text into token ids"},
    {"template", CLI_TEMPLATE, cli_template, "FILE < VARIABLES.json",
     "Render a Jinja chat template"},
    {"completions", CLI_COMPLETIONS, cli_completions, "(bash | zsh | fish)",
     "Print a shell's completion script"},
    {"manual", CLI_MANUAL, cli_manual, "| man -l -", "Print the manual page"},
    {0},
};
