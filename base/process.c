#include "base/process.h"

#include "base/context.h"

#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define SPIN_SECONDS 1e-4

static pthread_once_t guarded = PTHREAD_ONCE_INIT;
static pthread_mutex_t locks[PF_LOCK_COUNT];
static _Atomic pid_t cuda_process;
static _Atomic uint64_t gpus_held;

static void make_locks(void) {
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    for (int i = 0; i < PF_LOCK_COUNT; i++)
        pthread_mutex_init(&locks[i], &recursive);
    pthread_mutexattr_destroy(&recursive);
}

static void before_fork(void) {
    omp_pause_resource_all(omp_pause_soft);
    for (int i = 0; i < PF_LOCK_COUNT; i++)
        pthread_mutex_lock(&locks[i]);
}

static void after_fork_in_parent(void) {
    for (int i = 0; i < PF_LOCK_COUNT; i++)
        pthread_mutex_unlock(&locks[i]);
}

static void guard(void) {
    make_locks();
    pthread_atfork(before_fork, after_fork_in_parent, make_locks);
}

void pf_guard_forks(void) {
    pthread_once(&guarded, guard);
}

/* Threads that read frames hold HDF5's lock for microseconds, and waking one takes longer. So a
 * thread tries for a while before it sleeps. */
void pf_lock(pf_lock_name name) {
    pf_guard_forks();
    for (double deadline = pf_seconds() + SPIN_SECONDS; pf_seconds() < deadline;)
        if (pthread_mutex_trylock(&locks[name]) == 0)
            return;
    pthread_mutex_lock(&locks[name]);
}

void pf_unlock(pf_lock_name name) {
    pthread_mutex_unlock(&locks[name]);
}

void pf_note_cuda_started(void) {
    cuda_process = getpid();
}

bool pf_forked_after_cuda(void) {
    return cuda_process != 0 && cuda_process != getpid();
}

uint64_t pf_gpus_held(void) {
    return gpus_held;
}

void pf_note_gpu_held(int index, bool held) {
    if (held)
        gpus_held |= UINT64_C(1) << index;
    else
        gpus_held &= ~(UINT64_C(1) << index);
}
