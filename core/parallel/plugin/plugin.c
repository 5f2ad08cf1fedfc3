/* The only user of MPI. It is no part of the library, and links no MPI either: its calls go to the
 * one that mpi_loader.c has loaded, which may be another version than that of the header. */
#include "core/parallel/mpi_plugin.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(MPI_Comm) <= sizeof(pf_mpi_handle) &&
                   sizeof(MPI_Request) <= sizeof(pf_mpi_handle),
               "a handle fits its room");

static const MPI_Comm world = MPI_COMM_WORLD, null = MPI_COMM_NULL;

static MPI_Comm at(const void *comm) {
    return *(const MPI_Comm *)comm;
}

static bool is_running(void) {
    int started = 0, stopped = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&stopped);
    return started && !stopped;
}

static void describe(char *text, size_t size) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(library, &length);
    snprintf(text, size, "%.*s", (int)strcspn(library, ",\n"), library);
    for (char *tab; (tab = strchr(text, '\t'));)
        *tab = ' ';
}

#if defined(OPEN_MPI) && OPEN_MPI
static bool has_version(const char *start) {
    char text[64];
    describe(text, sizeof text);
    return strstr(text, start);
}

static bool has_component(const char *version_variable) {
    int provided, index;
    if (MPI_T_init_thread(MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS)
        return false;
    bool found = MPI_T_cvar_get_index(version_variable, &index) == MPI_SUCCESS;
    MPI_T_finalize();
    return found;
}

/* Open MPI aborts in MPI_Init under a scheduler whose PMI it was built without. */
static bool knows_launcher(void) {
    if (getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK"))
        return true;
    if (!getenv("PMI_SIZE") || getenv("MPI_LOCALNRANKS")) /* Hydra sets the second */
        return false;
    return (getenv("FLUX_JOB_ID") && has_component("pmix_flux_major_version")) ||
           (getenv("SLURM_JOB_ID") && has_component("pmix_s2_major_version")) ||
           has_component("pmix_cray_major_version");
}

/* Whether a program that runs MPI itself started this one, which would take its place in the job
 * and crash it. The mpirun of Open MPI 4.1 sets this variable otherwise than its MPI_Init does. */
static bool parent_runs_mpi(void) {
    const char *service = getenv("OMPI_MCA_ess");
    return getenv("OMPI_COMM_WORLD_SIZE") && service && strcmp(service, "pmi") == 0 &&
           has_version(" v4.1.");
}

/* Open MPI has no call that names the transport in use, but it exports that component's record,
 * whose name lies near its start. */
static bool uses_own_transport(void) {
    enum { NAME_END = 148 };
    const void *component = dlsym(RTLD_DEFAULT, "mca_pml_base_selected_component");
    return component && memmem(component, NAME_END, "ob1", sizeof "ob1");
}

/* Before version 5, Open MPI's query tells only how it was built. Since then it tells that Open
 * MPI's own transport can copy a GPU's memory. UCX and libfabric may still crash on it. */
static bool takes_gpu_memory(void) {
    int (*query)(void);
    void *address = dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    memcpy((void *)&query, (const void *)&address, sizeof address);
    return query && !has_version(" v3.") && !has_version(" v4.") && query() && uses_own_transport();
}
#else
static bool knows_launcher(void) {
    return getenv("PMI_SIZE") || getenv("PMI_PORT") || getenv("PMIX_RANK");
}

static bool parent_runs_mpi(void) {
    return false;
}

static bool takes_gpu_memory(void) {
    return false;
}
#endif

static void start(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
}

static void stop(void) {
    MPI_Finalize();
}

static int rank_in(const void *comm) {
    int rank;
    MPI_Comm_rank(at(comm), &rank);
    return rank;
}

static int size_of(const void *comm) {
    int size;
    MPI_Comm_size(at(comm), &size);
    return size;
}

static void duplicate(const void *comm, pf_mpi_handle *all, pf_mpi_handle *node) {
    MPI_Comm_dup(at(comm), (MPI_Comm *)all);
    MPI_Comm_set_errhandler(at(all), MPI_ERRORS_ARE_FATAL); /* no agreement survives a lost link */
    MPI_Comm_split_type(at(all), MPI_COMM_TYPE_SHARED, rank_in(all), MPI_INFO_NULL,
                        (MPI_Comm *)node);
}

static void release(pf_mpi_handle *comm) {
    MPI_Comm_free((MPI_Comm *)comm);
}

static void all_reduce(const void *comm, void *values, int count, pf_mpi_reduction kind) {
    if (kind == PF_LEAST_INTS)
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_MIN, at(comm));
    else
        MPI_Allreduce(MPI_IN_PLACE, values, count, kind == PF_SUM_FLOATS ? MPI_FLOAT : MPI_DOUBLE,
                      MPI_SUM, at(comm));
}

static void all_gather(const void *comm, const void *item, void *items, int bytes) {
    MPI_Allgather(item, bytes, MPI_BYTE, items, bytes, MPI_BYTE, at(comm));
}

static void broadcast(const void *comm, void *data, int bytes, int root) {
    MPI_Bcast(data, bytes, MPI_BYTE, root, at(comm));
}

static void post(const void *comm, bool sends, void *data, int bytes, int peer, int tag,
                 pf_mpi_handle *requests, int index) {
    MPI_Request *request = (MPI_Request *)requests + index;
    if (sends)
        MPI_Isend(data, bytes, MPI_BYTE, peer, tag, at(comm), request);
    else
        MPI_Irecv(data, bytes, MPI_BYTE, peer, tag, at(comm), request);
}

static void wait_for(pf_mpi_handle *requests, int count) {
    /* MPICH's constant is no null pointer, so GCC would take it for an array that is too short. */
    MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;
    MPI_Waitall(count, (MPI_Request *)requests, ignored);
}

static int find_sender(const void *comm, int tag) {
    MPI_Status status;
    int arrived;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, at(comm), &arrived, &status);
    return arrived ? status.MPI_SOURCE : -1;
}

const pf_mpi_plugin pf_mpi_calls = {
    .world = (const void *)&world,
    .null = (const void *)&null,
    .is_running = is_running,
    .describe = describe,
    .knows_launcher = knows_launcher,
    .parent_runs_mpi = parent_runs_mpi,
    .start = start,
    .stop = stop,
    .takes_gpu_memory = takes_gpu_memory,
    .rank = rank_in,
    .size = size_of,
    .duplicate = duplicate,
    .release = release,
    .all_reduce = all_reduce,
    .all_gather = all_gather,
    .broadcast = broadcast,
    .post = post,
    .wait = wait_for,
    .find_sender = find_sender,
};
