/* A CPU device that behaves as badly as a GPU may. It runs queued work as late as it can, or one
 * queue as early as it can; fills fresh memory with NaN; and can fail its n-th call. */
#pragma once

#include "kernels/backend.h"

typedef struct {
    int eager_queue;   /* runs at once if what it waits for has run; PF_QUEUES for none */
    int ignored_waits; /* the queue whose waits are dropped, to prove that it shows; or PF_QUEUES */
    int64_t failing_call;       /* counted from 1; 0 for none */
    int64_t calls;              /* so far */
    void (*note)(int64_t call); /* called from within each call, unless NULL */
    int64_t overtaken_passes;   /* that had yet to run when the host had waited for a download */
} deferral;

/* The one wrapped device's behaviour. */
extern deferral deferring;

pf_device *defer_work(pf_device *cpu);
