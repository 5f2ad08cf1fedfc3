#include "core/resources/reserve.h"

#include <string.h>

/* The scan's size is not known yet. So it takes this part of what the job may have, and no more
 * than tens of thousands of small frames need. */
#define SHARE 8
#define MAX_DEVICE_BYTES (INT64_C(8) << 30)
#define MAX_HOST_BYTES (INT64_C(64) << 20)
enum { ALIGNMENT = 512, MAX_PIECES = 256 };

typedef struct {
    char *data;
    int64_t bytes;
    int count;
    pf_range pieces[MAX_PIECES]; /* the bytes that are in use, in ascending order */
} arena;

struct pf_reserve {
    pf_backend backend; /* of the device that draws on it, which finds the reserve by this */
    pf_device *keeper;  /* holds the arenas; NULL once it is closed */
    pf_context context; /* the keeper's, whose failures are not the job's */
    const pf_backend *plain;
    int64_t budget_bytes; /* what the job could have had on the device before */
    arena arenas[2];      /* by pf_memory */
};

static pf_reserve *reserve_of(const pf_device *device) {
    return (pf_reserve *)device->backend;
}

static int64_t end_of_pieces(const arena *from, int count) {
    return count ? from->pieces[count - 1].end : 0;
}

/* Takes the first gap that is large enough. */
static void *allocate(pf_device *device, pf_memory memory, int64_t bytes) {
    arena *from = &reserve_of(device)->arenas[memory];
    for (int i = 0; from->count < MAX_PIECES && i <= from->count; i++) {
        int64_t begin = end_of_pieces(from, i);
        if (bytes > (i < from->count ? from->pieces[i].begin : from->bytes) - begin)
            continue;
        memmove(from->pieces + i + 1, from->pieces + i,
                (size_t)(from->count++ - i) * sizeof *from->pieces);
        from->pieces[i] = (pf_range){begin, begin + ALIGNMENT * pf_ceil_div(bytes, ALIGNMENT)};
        return from->data + begin;
    }
    return reserve_of(device)->plain->allocate(device, memory, bytes);
}

static void release(pf_device *device, pf_memory memory, void *data) {
    arena *from = &reserve_of(device)->arenas[memory];
    for (int i = 0; i < from->count; i++)
        if (from->data + from->pieces[i].begin == data) {
            memmove(from->pieces + i, from->pieces + i + 1,
                    (size_t)(--from->count - i) * sizeof *from->pieces);
            return;
        }
    reserve_of(device)->plain->release(device, memory, data);
}

static void fill_arena(pf_reserve *reserve, pf_memory memory, int64_t bytes) {
    arena *to = &reserve->arenas[memory];
    bytes -= bytes % ALIGNMENT;
    to->data = pf_device_alloc(reserve->keeper, memory, bytes);
    to->bytes = to->data ? bytes : 0;
    pf_forget_failure(&reserve->context);
}

pf_reserve *pf_open_reserve(const pf_comm *comm, pf_pool *pool, const pf_device_config *config) {
    pf_reserve *reserve = PF_NEW(pool, pf_reserve, 1);
    pf_opening opened = pf_open_device(comm, pool, config);
    if (!opened.device)
        return NULL;
    pf_budget budget = pf_budget_of(comm, config, &opened);
    if (!reserve || !pf_ok(comm->context)) {
        pf_device_close(opened.device);
        return NULL;
    }
    reserve->keeper = opened.device;
    reserve->keeper->pool.context = &reserve->context;
    reserve->budget_bytes = budget.device_bytes;
    fill_arena(reserve, PF_ON_DEVICE, PF_MIN(budget.device_bytes / SHARE, MAX_DEVICE_BYTES));
    fill_arena(reserve, PF_ON_HOST, PF_MIN(budget.host_bytes / SHARE, MAX_HOST_BYTES));
    reserve->keeper->backend->leave(reserve->keeper);
    return reserve;
}

static void give_up_device_arena(pf_reserve *reserve) {
    arena *given_up = &reserve->arenas[PF_ON_DEVICE];
    reserve->keeper->backend->enter(reserve->keeper);
    pf_device_free(reserve->keeper, given_up->data);
    reserve->keeper->backend->leave(reserve->keeper);
    given_up->data = NULL;
    given_up->bytes = 0;
}

void pf_draw_on_reserve(pf_reserve *reserve, pf_device *device, int64_t wanted_bytes) {
    const pf_device *keeper = reserve->keeper;
    if (!keeper || ((device->is_gpu || keeper->is_gpu) && strcmp(device->name, keeper->name) != 0))
        return;
    if (wanted_bytes > reserve->budget_bytes - reserve->arenas[PF_ON_DEVICE].bytes)
        give_up_device_arena(reserve);
    reserve->plain = device->backend;
    reserve->backend = *device->backend;
    reserve->backend.allocate = allocate;
    reserve->backend.release = release;
    device->backend = &reserve->backend;
}

pf_stage_memory pf_idle_host_memory(const pf_reserve *reserve) {
    const arena *from = reserve ? &reserve->arenas[PF_ON_HOST] : NULL;
    if (!from || !reserve->keeper || !from->data)
        return (pf_stage_memory){0};
    int64_t used = end_of_pieces(from, from->count);
    return (pf_stage_memory){from->data + used, from->bytes - used};
}

void pf_close_reserve(pf_reserve *reserve) {
    if (!reserve || !reserve->keeper)
        return;
    reserve->keeper->backend->enter(reserve->keeper);
    pf_device_close(reserve->keeper);
    reserve->keeper = NULL;
    pf_forget_failure(&reserve->context);
}
