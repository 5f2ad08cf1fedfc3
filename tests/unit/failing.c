/* Runs a job again and again, and fails each host allocation and each device call in turn, on the
 * first rank and on the last:
 *
 *     [mpirun -n 3] failing [--every] COMMAND FILE...
 *
 * All ranks must end with status 4 and the same line, and then hold no memory, HDF5 object or file.
 * Of the calls that come from one call stack only the first is failed, unless --every is given. The
 * job runs in a scratch folder, so a config's inputs must lie beside it. */
#include "allocating.h"
#include "deferring.h"

#include "api/commands/child.h"
#include "api/validate.h"

#include <dirent.h>
#include <execinfo.h>
#include <ftw.h>
#include <hdf5.h>
#include <limits.h>
#include <malloc.h>
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_CALLS = 1 << 20, MAX_STACKS = 1 << 16, DEEPEST_STACK = 48, HANG_SECONDS = 60 };

static const void *world;
static int rank, ranks = 1;
static char trying[2 * PATH_MAX];

/* Open MPI waits by yielding, which on a busy machine gives away a whole time slice each time. */
__attribute__((visibility("default"))) int sched_yield(void) {
    return nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
}

static void require(bool holds, const char *what, const char *detail) {
    if (holds)
        return;
    fprintf(stderr, "%s: rank %d %s %s\n", trying, rank, what, detail);
    _Exit(1);
}

static void from_rank(int root, void *data, size_t size) {
    if (world)
        MPI_Bcast(data, (int)size, MPI_BYTE, root, MPI_COMM_WORLD);
}

/* The first call from each call stack. */
static struct {
    uint64_t hash;
    int64_t first;
} stacks[MAX_STACKS];

static void note_stack(int64_t call) {
    void *frames[DEEPEST_STACK];
    uint64_t hash = 0;
    for (int i = backtrace(frames, DEEPEST_STACK); i > 0; i--)
        hash = (hash ^ (uintptr_t)frames[i - 1]) * 0x9e3779b97f4a7c15U;
    uint64_t at = hash >> 32;
    while (stacks[at % MAX_STACKS].first && stacks[at % MAX_STACKS].hash != hash)
        require(++at - (hash >> 32) < MAX_STACKS, "has too many call stacks", "");
    at %= MAX_STACKS;
    stacks[at].hash = hash;
    stacks[at].first = stacks[at].first ? stacks[at].first : call;
}

static int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    struct stat status;
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        count += fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode);
    if (folder)
        closedir(folder);
    return count;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *at) {
    size_t length = strlen(path);
    require(length < 5 || strcmp(path + length - 5, ".part") != 0, "left behind", path);
    return at->level ? remove(path) : 0;
}

/* Another command needs only a function here, and a row below. */

static ptyforge_status run(ptyforge *job, const char *input) {
    return ptyforge_run(job);
}

static int stop_at_once(const ptyforge_progress *progress, void *user) {
    return 1;
}

/* One job is stopped and writes a checkpoint, which this one reads. */
static ptyforge_status resume(ptyforge *job, const char *input) {
    char result[PATH_MAX] = "";
    require(getcwd(result, PATH_MAX), "has no folder", "");
    from_rank(0, result, sizeof result);
    job->output = pf_format(&job->pool, "%s/result.ptyr", result);
    ptyforge *first = pf_job_validate(job) ? pf_open_child(job, job->config->resolved, true) : NULL;
    if (first) {
        ptyforge_set_progress(first, stop_at_once, NULL);
        ptyforge_run(first);
        /* Its last two allocations are for the message, and it is cancelled even without one. */
        int64_t since = allocating.calls - allocating.failing_call;
        if (first->context.status != PTYFORGE_CANCELLED)
            pf_take_failure(job, first, "");
        else if (since == 0 || since == 1)
            pf_fail(&job->context, PF_NO_RESOURCE, "out of host memory");
        pf_close_child(first);
    }
    job->resumes = true;
    if (pf_end_call(job) == PTYFORGE_OK && ptyforge_load(job) == PTYFORGE_OK)
        require(job->resumed_from == 1, "did not resume", "");
    return (ptyforge_status)job->context.status;
}

static ptyforge_status check(ptyforge *job, const char *input) {
    return ptyforge_check(job, PTYFORGE_TEXT);
}

static ptyforge_status prepare(ptyforge *job, const char *input) {
    return ptyforge_prepare(job, "out.ptyd");
}

static ptyforge_status orient(ptyforge *job, const char *input) {
    return ptyforge_orient(job, "out.json", PTYFORGE_TEXT);
}

static ptyforge_status frc(ptyforge *job, const char *input) {
    return ptyforge_frc(job, NULL, PTYFORGE_TEXT);
}

static ptyforge_status init(ptyforge *job, const char *input) {
    return ptyforge_init(job, input, "out.json");
}

static ptyforge_status plot(ptyforge *job, const char *input) {
    return ptyforge_plot(job, input, "out.png");
}

static ptyforge_status export(ptyforge *job, const char *input) {
    return ptyforge_export(job, input, "out.cxi");
}

typedef struct {
    const char *name;
    ptyforge_status (*act)(ptyforge *job, const char *input);
    bool reads_config;
} command;

static const command commands[] = {
    {"run", run, true},       {"resume", resume, true},
    {"check", check, true},   {"prepare", prepare, true},
    {"orient", orient, true}, {"frc", frc, true},
    {"init", init},           {"plot", plot},
    {"export", export},       {0},
};

typedef struct {
    const command *command;
    const char *input;
    bool on_device, every;
    int victim;
} sweep;

typedef struct {
    ptyforge_status status;
    int64_t calls; /* of the kind that is swept, on this rank */
    char message[512];
} outcome;

static outcome attempt(const sweep *how, int64_t failing_call) {
    snprintf(trying, sizeof trying, "%s %s, failing %s %lld of rank %d", how->command->name,
             how->input, how->on_device ? "device call" : "allocation", (long long)failing_call,
             how->victim);
    alarm(HANG_SECONDS);
    int descriptors = count_descriptors();
    int64_t held = allocating.held; /* such as by CUDA's runtime, from the start */
    bool notes = !failing_call;
    failing_call = rank == how->victim ? failing_call : 0;
    ptyforge *job =
        how->command->reads_config ? ptyforge_create_from_file(how->input) : ptyforge_create(NULL);
    require(job && !ptyforge_set(job, "device.type", "cpu"), "could not make its job", "");
    job->wrap_device = how->on_device ? defer_work : NULL;
    deferring = (deferral){PF_QUEUES, PF_QUEUES, how->on_device ? failing_call : 0};
    *(how->on_device ? &deferring.note : &allocating.note) = notes ? note_stack : NULL;
    allocating.calls = 0;
    allocating.failing_call = how->on_device ? 0 : failing_call;

    outcome end = {ptyforge_set_communicator(job, world)};
    end.status = end.status ? end.status : how->command->act(job, how->input);
    end.calls = how->on_device ? deferring.calls : allocating.calls;
    allocating.failing_call = deferring.failing_call = 0;
    allocating.note = deferring.note = NULL;
    snprintf(end.message, sizeof end.message, "%s", ptyforge_last_error(job));
    ptyforge_destroy(job);

    require(allocating.held == held, "leaked memory after:", end.message);
    require(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL & ~H5F_OBJ_DATATYPE) == 0,
            "left an HDF5 object open after:", end.message);
    require(count_descriptors() == descriptors, "left a file open after:", end.message);
    nftw(".", remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    outcome first = end;
    from_rank(0, &first, sizeof first);
    require(end.status == first.status && strcmp(end.message, first.message) == 0,
            "disagrees with rank 0:", end.message);
    return end;
}

static void run_sweep(const sweep *how) {
    static bool chosen[MAX_CALLS];
    memset(stacks, 0, sizeof stacks);
    outcome usual = attempt(how, 0);
    require(usual.status == PTYFORGE_OK, "fails anyway:", usual.message);
    from_rank(how->victim, &usual.calls, sizeof usual.calls);
    require(usual.calls < MAX_CALLS, "makes too many calls", "");
    memset(chosen, how->every, sizeof chosen);
    for (int i = 0; i < MAX_STACKS && rank == how->victim; i++)
        chosen[stacks[i].first] = true;
    from_rank(how->victim, chosen, (size_t)usual.calls + 1);

    int64_t tried = 0;
    for (int64_t call = 1; call <= usual.calls; call++) {
        if (!chosen[call])
            continue;
        outcome end = attempt(how, call);
        const char *cause = how->on_device ? "failed on purpose" : "out of host memory";
        require(end.status == PTYFORGE_NO_RESOURCE && strstr(end.message, cause) &&
                    !strchr(end.message, '\n'),
                "ended wrongly:", end.status ? end.message : "it claims success");
        tried++;
    }
    require(tried > 0 || !usual.calls, "never failed", "");
    if (rank == 0 && usual.calls)
        printf("%s %s, rank %d: failed %lld of %lld %s\n", how->command->name, how->input,
               how->victim, (long long)tried, (long long)usual.calls,
               how->on_device ? "device calls" : "allocations");
}

int main(int count, char **words) {
    sweep how = {commands, .every = count > 1 && strcmp(words[1], "--every") == 0};
    words += 1 + how.every;
    while (*words && how.command->name && strcmp(how.command->name, *words) != 0)
        how.command++;
    if (!*words || !how.command->name || !words[1]) {
        fputs("usage: failing [--every] COMMAND FILE...\n", stderr);
        return 2;
    }
    world = ptyforge_mpi_start();
    rank = ptyforge_mpi_rank();
    if (world)
        MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    setvbuf(stdout, NULL, _IOLBF, 0);
    /* Otherwise most of the time goes on getting the same pages from the system again. A larger
     * block, such as a checkpoint's buffer, is hardly used, and comes from the system as zeros. */
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    watch_json();
    char home[PATH_MAX], input[PATH_MAX], scratch[PATH_MAX];
    snprintf(scratch, sizeof scratch, "%s/failing-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    require(getcwd(home, sizeof home) && mkdtemp(scratch), "cannot make", scratch);
    for (how.input = input; *++words;) {
        require(realpath(*words, input) && chdir(scratch) == 0, "cannot find", *words);
        for (how.victim = 0; how.victim < ranks; how.victim += PF_MAX(ranks - 1, 1))
            for (int on_device = 0; on_device < 2; on_device++) {
                how.on_device = on_device;
                run_sweep(&how);
            }
        require(chdir(home) == 0, "cannot return to", home);
    }
    rmdir(scratch);
    ptyforge_mpi_stop();
    return 0;
}
