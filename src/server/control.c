/* llama-server's way to steer a reply from a second request. */
#include "reply.h"

void sv_list_running(sv_reply *r)
{
    sv_server *server = r->x->server;
    pthread_mutex_lock(&server->running_lock);
    r->next_running = server->running;
    server->running = r;
    pthread_mutex_unlock(&server->running_lock);
}

void sv_unlist_running(sv_reply *r)
{
    sv_server *server = r->x->server;
    pthread_mutex_lock(&server->running_lock);
    sv_reply **link = &server->running;
    while (*link != r) link = &(*link)->next_running;
    *link = r->next_running;
    pthread_mutex_unlock(&server->running_lock);
}

void sv_control(sv_exchange *x)
{
    const char *id = sv_need_string(x, x->body, "id");
    if (!sv_is(sv_member(x->body, "action"), "reasoning_end"))
        sv_refuse_member(x, "action", "reasoning_end");
    if (sv_failed(x)) return;

    pthread_mutex_lock(&x->server->running_lock);
    const sv_reply *r = x->server->running;
    while (r && strcmp(r->id.text, id) != 0) r = r->next_running;
    bool found = r;
    if (found) sankan_stream_end_reasoning(r->stream);
    pthread_mutex_unlock(&x->server->running_lock);

    /* A reply may end at any moment, so being too late is no error. */
    sv_json(&x->out, "{'success':%i", found);
    if (!found) sv_json(&x->out, "'message':'no reply with that id is running'");
    sv_json(&x->out, "}");
}
