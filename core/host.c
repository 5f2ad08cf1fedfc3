#include "core/host.h"

#include "base/maths.h"

#include <limits.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* The number after `label` at the start of a line of a file; -1 if there is none. */
static int64_t read_number(const char *folder, const char *name, const char *label) {
    FILE *file = open_in(folder, name);
    int64_t number = -1;
    char line[256], *end;
    while (file && number < 0 && fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0) {
            number = strtoll(line + strlen(label), &end, 10);
            number = end == line + strlen(label) ? -1 : number;
        }
    if (file)
        fclose(file);
    return number;
}

typedef struct {
    const char *controller, *mount, *limit, *usage, *active_cache, *inactive_cache;
} cgroup_version;

/* Each enclosing group may have a limit of its own. Cached files count as free: they give way. */
static int64_t cgroup_headroom(const char *root, const cgroup_version *version, const char *group) {
    char folder[PATH_MAX];
    size_t top = strlen(root) + strlen(version->mount);
    int64_t least = INT64_MAX;
    if (snprintf(folder, sizeof folder, "%s%s%s/", root, version->mount, group) >= PATH_MAX)
        return least;
    for (char *slash; (slash = strrchr(folder + top, '/'));) {
        *slash = '\0';
        int64_t limit = read_number(folder, version->limit, "");
        int64_t used = read_number(folder, version->usage, "") -
                       PF_MAX(read_number(folder, "memory.stat", version->active_cache), 0) -
                       PF_MAX(read_number(folder, "memory.stat", version->inactive_cache), 0);
        if (limit >= 0)
            least = PF_MIN(least, PF_MAX(limit - PF_MAX(used, 0), 0));
    }
    return least;
}

int64_t pf_host_memory(const char *root) {
    static const cgroup_version versions[] = {
        {"::", "/sys/fs/cgroup", "memory.max", "memory.current", "active_file ", "inactive_file "},
        {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
         "total_active_file ", "total_inactive_file "},
    };
    int64_t kibibytes = read_number(root, "proc/meminfo", "MemAvailable:");
    int64_t available = kibibytes >= 0 ? 1024 * kibibytes : INT64_MAX;
    FILE *groups = open_in(root, "proc/self/cgroup");
    for (char line[PATH_MAX]; groups && fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        for (int i = 0; i < PF_COUNT(versions); i++) {
            const char *found = strstr(line, versions[i].controller);
            int64_t headroom =
                found ? cgroup_headroom(root, &versions[i], found + strlen(versions[i].controller))
                      : INT64_MAX;
            available = PF_MIN(available, headroom);
        }
    }
    if (groups)
        fclose(groups);
    return available;
}

void pf_share_cores(pf_comm *comm) {
    pf_pool pool = {.context = comm->context};
    cpu_set_t own, both;
    CPU_ZERO(&own);
    sched_getaffinity(0, sizeof own, &own);
    const cpu_set_t *all = pf_gather(comm, &pool, true, &own, sizeof own);
    int cores = omp_get_num_procs(), sharers = 0;
    for (int rank = 0; all && rank < comm->node.ranks; rank++) {
        CPU_AND(&both, &own, &all[rank]);
        sharers += CPU_COUNT(&both) > 0;
    }
    pf_pool_clear(&pool);
    comm->node.threads =
        getenv("OMP_NUM_THREADS") ? omp_get_max_threads() : PF_MAX(cores / PF_MAX(sharers, 1), 1);
    long fair = sysconf(_SC_NPROCESSORS_ONLN) / comm->node.ranks;
    /* One core may show as two hardware threads. */
    if (comm->mpi && cores <= 2 && fair >= 2L * cores)
        pf_log(
            comm->context, PF_LOG_WARNING,
            "each rank is bound to %d of the node's %ld CPUs, which slows loading and the CPU back "
            "end; give mpirun --bind-to none, or srun --cpus-per-task",
            cores, sysconf(_SC_NPROCESSORS_ONLN));
}
