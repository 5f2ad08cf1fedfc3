/* The library's only mutable globals: what belongs to the process, not to a job. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Libraries that only one thread may be inside. The locks are recursive. */
typedef enum { PF_LOCK_HDF5, PF_LOCK_JSON, PF_LOCK_FFTW, PF_LOCK_COUNT } pf_lock_name;

void pf_lock(pf_lock_name name);
void pf_unlock(pf_lock_name name);

/* Makes fork() safe from here on: no lock is held across it, and OpenMP's threads are retired
 * first, since a child would wait for them for ever. */
void pf_guard_forks(void);

void pf_note_cuda_started(void);
bool pf_forked_after_cuda(void);

/* The GPUs whose primary context this process has opened, one bit each. */
uint64_t pf_gpus_held(void);
void pf_note_gpu_held(int index, bool held);

#define PF_FORKED_AFTER_CUDA                                                                       \
    "this process was forked after CUDA had been started, and CUDA does not survive a fork; fork " \
    "before the first use of a GPU, or start workers afresh (in Python, with the \"spawn\" "       \
    "method)"
