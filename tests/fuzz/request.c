/* Request handling, by a server in this process. The input is a path, a line feed and a body. */
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz.h"
#include "server/server.h"

static struct sockaddr_storage address;
static socklen_t address_size = sizeof address;
static sv_server *server;

static void stay_quiet(const char *format, ...)
{
    (void)format;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    signal(SIGPIPE, SIG_IGN);
    sankan_model *model = open_model();
    sv_options options = {.model = model,
                          .engine = load_engine(model),
                          .alias = "bonsai",
                          .model_path = "model",
                          .defaults = sankan_default_request(),
                          .fixed_seed = true,
                          .idle_seconds = 600,
                          .log = stay_quiet};
    options.defaults.seed = 1;
    options.defaults.max_tokens = 4;
    sankan_error err;
    sv_listener listener;
    REQUIRE(sv_listen(&listener, "127.0.0.1", 0, &err));
    REQUIRE(!getsockname(listener.descriptor, (struct sockaddr *)&address, &address_size));
    REQUIRE((server = sv_start(&listener, &options, &err)));
    sv_set_phase(server, SV_READY);
    return 0;
}

static void write_request(sk_buffer *request, const uint8_t *data, size_t size)
{
    const uint8_t *end = memchr(data, '\n', size);
    size_t n_path = end ? (size_t)(end - data) : size, n_body = end ? size - n_path - 1 : 0;
    sk_buffer_printf(request, "%s /", end ? "POST" : "GET");
    for (size_t i = 0; i < n_path && i < 256; i++)
        sk_buffer_printf(request, data[i] > ' ' && data[i] < 0x7f ? "%c" : "%%%02x", data[i]);
    sk_buffer_printf(request,
                     " HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n"
                     "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
                     n_body);
    sk_buffer_append(request, data + size - n_body, n_body);
}

/* libFuzzer's timer would otherwise cut a read short. Its handler comes after our start. */
static void resume_after_alarms(void)
{
    struct sigaction action;
    REQUIRE(!sigaction(SIGALRM, NULL, &action));
    action.sa_flags |= SA_RESTART;
    REQUIRE(!sigaction(SIGALRM, &action, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    resume_after_alarms();
    sk_buffer request = {0};
    write_request(&request, data, size);
    int connection = socket(address.ss_family, SOCK_STREAM, 0);
    REQUIRE(!connect(connection, (struct sockaddr *)&address, address_size));
    FILE *file = fdopen(connection, "r");
    REQUIRE(file && write(connection, request.data, request.size) == (ssize_t)request.size);

    char line[4096];
    REQUIRE(fgets(line, sizeof line, file) && !strncmp(line, "HTTP/1.1 ", 9));
    /* 501 is for what this server was not asked to offer. */
    REQUIRE(line[9] != '5' || !strncmp(line + 9, "501", 3));
    while (fread(line, 1, sizeof line, file)) continue;
    fclose(file);
    while (sv_is_busy(server)) usleep(50);
    sk_buffer_free(&request);
    return 0;
}
