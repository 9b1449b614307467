/* The socket is ours to open, because libmicrohttpd does not say why it could not. */
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "server.h"

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} address;

static bool describe(sv_listener *listener)
{
    address own = {0};
    socklen_t size = sizeof own;
    char host[INET6_ADDRSTRLEN + 16], port[8];
    if (getsockname(listener->descriptor, &own.any, &size) ||
        getnameinfo(&own.any, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV))
        return false;
    bool v6 = own.any.sa_family == AF_INET6;
    listener->loopback =
        v6 ? IN6_IS_ADDR_LOOPBACK(&own.v6.sin6_addr) : ntohl(own.v4.sin_addr.s_addr) >> 24 == 127;
    snprintf(listener->url, sizeof listener->url, v6 ? "http://[%s]:%s" : "http://%s:%s", host,
             port);
    return true;
}

/* Returns errno, or 0. */
static int open_socket(sv_listener *listener, const struct addrinfo *at)
{
    int on = 1, made = listener->descriptor = socket(at->ai_family, SOCK_STREAM, 0);
    if (made < 0) return errno;
    if (!setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) &&
        !bind(made, at->ai_addr, at->ai_addrlen) && !listen(made, SOMAXCONN) && describe(listener))
        return 0;
    int fault = errno;
    close(made);
    return fault;
}

bool sv_listen(sv_listener *listener, const char *host, size_t port, sankan_error *err)
{
    char service[24];
    snprintf(service, sizeof service, "%zu", port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int fault = getaddrinfo(host, service, &hints, &found);
    if (fault) {
        sk_error_set(err, "cannot listen on %s: %s; check --host", host, gai_strerror(fault));
        return false;
    }
    /* Clients of "localhost" all try 127.0.0.1, but not all try ::1. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;
    fault = open_socket(listener, chosen);
    freeaddrinfo(found);
    if (fault)
        sk_error_set(err, "cannot listen on %s port %zu: %s; use another %s", host, port,
                     strerror(fault), fault == EADDRNOTAVAIL ? "--host" : "--port");
    return !fault;
}
