#include "core/funnel.h"

#include "base/maths.h"

#include <string.h>

enum { CAPACITY = 16 << 20 };

/* The buffer holds these, each followed by its bytes. */
typedef struct {
    int64_t place, bytes;
} piece;

pf_funnel pf_open_funnel(pf_comm *comm, pf_pool *pool, pf_write_at *write, void *user) {
    return (pf_funnel){comm, write, user, PF_NEW(pool, char, comm->size > 1 ? CAPACITY : 0)};
}

static void write_pieces(const pf_funnel *funnel, int64_t used) {
    for (int64_t at = 0; at < used && pf_ok(funnel->comm->context);) {
        piece next;
        memcpy(&next, funnel->buffer + at, sizeof next);
        at += (int64_t)sizeof next;
        funnel->write(funnel->user, next.place, funnel->buffer + at, next.bytes);
        at += next.bytes;
    }
}

/* Collective: empties every rank's buffer. Returns whether any held anything. */
static bool pass_round(pf_funnel *funnel) {
    pf_comm *comm = funnel->comm;
    pf_pool pool = {.context = comm->context};
    const int64_t *used = pf_gather(comm, &pool, false, &funnel->used, sizeof funnel->used);
    bool any = false;
    for (int peer = 1; used && peer < comm->size; peer++) {
        if (!used[peer])
            continue;
        bool sends = comm->rank == peer;
        pf_message message = {sends ? 0 : peer, sends, funnel->buffer, used[peer]};
        pf_exchange(comm, &message, sends || comm->rank == 0);
        if (comm->rank == 0)
            write_pieces(funnel, used[peer]);
        any = true;
    }
    funnel->used = 0;
    pf_pool_clear(&pool);
    return any;
}

void pf_funnel_put(void *to, int64_t place, void *data, int64_t bytes) {
    pf_funnel *funnel = to;
    for (int64_t done = 0; done < bytes && pf_ok(funnel->comm->context);) {
        int64_t room = CAPACITY - funnel->used - (int64_t)sizeof(piece);
        if (room <= 0) {
            pass_round(funnel);
            continue;
        }
        piece next = {place + done, PF_MIN(bytes - done, room)};
        memcpy(funnel->buffer + funnel->used, &next, sizeof next);
        memcpy(funnel->buffer + funnel->used + sizeof next, (char *)data + done,
               (size_t)next.bytes);
        funnel->used += (int64_t)sizeof next + next.bytes;
        done += next.bytes;
    }
}

void pf_drain_funnel(pf_funnel *funnel) {
    while (pass_round(funnel))
        continue;
}
