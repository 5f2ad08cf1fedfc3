/* The failure and the log of one job.
 *
 * A failure is sticky: the first one is kept, and work that would build on it becomes a no-op. So a
 * sequence of steps needs one check at its end, not one after each step. */
#pragma once

#include <stdbool.h>

#define PF_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* The values are the program's exit statuses. */
typedef enum {
    PF_OK = 0,
    PF_BAD_CONFIG = 2,
    PF_BAD_DATA = 3,
    PF_NO_RESOURCE = 4, /* A device, memory or an output is lacking. */
    PF_DIVERGED = 5,
} pf_status;

typedef enum {
    PF_LOG_ERROR,
    PF_LOG_WARNING,
    PF_LOG_NOTICE,
    PF_LOG_INFO,
    PF_LOG_DEBUG,
} pf_log_level;

typedef struct {
    int status; /* It is a pf_status. While threads run, read it through pf_ok(). */
    char *message;
    void (*log)(int level, const char *line, void *user);
    void *log_user;
    int log_level;                  /* Lines of a higher pf_log_level are dropped. */
    int threads;                    /* The number of threads for OpenMP regions. */
    struct pf_stopwatch *stopwatch; /* It is NULL unless the job's steps are being timed. */
    /* For a thread in the background, or else NULL: it keeps out of HDF5 while this flag is set. */
    const bool *gives_way_to;
} pf_context;

/* Records a failure unless there is one already. Thread-safe. */
void pf_record_failure(pf_context *context, pf_status status, const char *format, ...) PF_PRINTF(3);

/* Records a failure and yields false, for `return pf_fail(...)`. */
#define pf_fail(...) (pf_record_failure(__VA_ARGS__), pf_failed())

static inline bool pf_failed(void) {
    return false;
}

static inline bool pf_ok(const pf_context *context) {
    return __atomic_load_n(&context->status, __ATOMIC_RELAXED) == PF_OK;
}

const char *pf_failure_message(const pf_context *context);
void pf_forget_failure(pf_context *context);
bool pf_lacks_host_memory(const pf_context *context);

void pf_log(const pf_context *context, pf_log_level level, const char *format, ...) PF_PRINTF(3);

/* Returns the seconds on a monotonic clock. */
double pf_seconds(void);
