#include "core/comm.h"

#include "base/maths.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#if defined(OPEN_MPI) && OPEN_MPI
#include <mpi-ext.h>
#endif

/* MPI counts in int, so larger buffers go in pieces. */
enum { LARGEST_PIECE = 1 << 30, LONGEST_MESSAGE = 16384, EXCHANGE_TAG = 1, DEALING_TAG = 2 };

struct pf_mpi {
    MPI_Comm all, node;
};

static bool mpi_is_running(void) {
    int started = 0, stopped = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&stopped);
    return started && !stopped;
}

const void *pf_mpi_start(void) {
    static const MPI_Comm world = MPI_COMM_WORLD;
    bool launched = getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_SIZE");
    int provided;
    if (launched && !mpi_is_running())
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    return mpi_is_running() ? (const void *)&world : NULL;
}

void pf_mpi_stop(void) {
    if (mpi_is_running())
        MPI_Finalize();
}

int pf_mpi_world_rank(void) {
    int rank = 0;
    if (mpi_is_running())
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static int is_cuda_aware(void) {
#if defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT
    return MPIX_Query_cuda_support();
#else
    return 0;
#endif
}

void pf_comm_open(pf_comm *comm, pf_context *context, const void *communicator) {
    *comm = (pf_comm){.context = context, .size = 1, .node = {.ranks = 1}};
    if (!communicator)
        return;
    if (!mpi_is_running()) {
        pf_fail(context, PF_BAD_CONFIG, "a communicator was given, but MPI is not running");
        return;
    }
    MPI_Comm given = *(const MPI_Comm *)communicator;
    struct pf_mpi *mpi = malloc(sizeof *mpi);
    int everywhere[2] = {mpi != NULL, is_cuda_aware()};
    MPI_Allreduce(MPI_IN_PLACE, everywhere, 2, MPI_INT, MPI_MIN, given);
    if (!mpi || !everywhere[0]) {
        free(mpi);
        pf_fail(context, PF_NO_RESOURCE, "a rank is out of host memory");
        return;
    }
    comm->mpi = mpi;
    comm->takes_gpu_memory = everywhere[1];
    MPI_Comm_dup(given, &mpi->all);
    MPI_Comm_set_errhandler(mpi->all, MPI_ERRORS_ARE_FATAL); /* no agreement survives a lost link */
    MPI_Comm_rank(mpi->all, &comm->rank);
    MPI_Comm_size(mpi->all, &comm->size);
    MPI_Comm_split_type(mpi->all, MPI_COMM_TYPE_SHARED, comm->rank, MPI_INFO_NULL, &mpi->node);
    MPI_Comm_rank(mpi->node, &comm->node.rank);
    MPI_Comm_size(mpi->node, &comm->node.ranks);
}

void pf_comm_close(pf_comm *comm) {
    if (comm->mpi && mpi_is_running()) {
        MPI_Comm_free(&comm->mpi->node);
        MPI_Comm_free(&comm->mpi->all);
    }
    free(comm->mpi);
    comm->mpi = NULL;
}

bool pf_agree(pf_comm *comm) {
    pf_context *context = comm->context;
    if (comm->size == 1 || comm->failure_agreed)
        return pf_ok(context);
    int failed = pf_ok(context) ? comm->size : comm->rank;
    MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_MIN, comm->mpi->all);
    if (failed == comm->size)
        return true;
    struct {
        int status;
        char message[LONGEST_MESSAGE];
    } failure = {context->status, ""};
    snprintf(failure.message, sizeof failure.message, "%s", pf_failure_message(context));
    MPI_Bcast(&failure, sizeof failure, MPI_BYTE, failed, comm->mpi->all);
    pf_forget_failure(context);
    comm->failure_agreed = true;
    if (failed == 0)
        return pf_fail(context, failure.status, "%s", failure.message);
    return pf_fail(context, failure.status, "rank %d: %s", failed, failure.message);
}

static void sum_pieces(pf_comm *comm, char *values, int64_t count, int size, MPI_Datatype type) {
    for (int64_t piece = LARGEST_PIECE / size, done = 0; done < count; done += piece)
        MPI_Allreduce(MPI_IN_PLACE, values + done * size, (int)PF_MIN(piece, count - done), type,
                      MPI_SUM, comm->mpi->all);
}

void pf_sum(pf_comm *comm, double *values, int64_t count) {
    if (!pf_agree(comm))
        for (int64_t i = 0; values && i < count; i++)
            values[i] = NAN;
    else if (comm->size > 1)
        sum_pieces(comm, (char *)values, count, sizeof *values, MPI_DOUBLE);
}

void pf_sum_floats(pf_comm *comm, float *values, int64_t count) {
    if (pf_agree(comm) && comm->size > 1)
        sum_pieces(comm, (char *)values, count, sizeof *values, MPI_FLOAT);
}

double pf_most(pf_comm *comm, double value) {
    if (!pf_agree(comm))
        return NAN;
    if (comm->size > 1)
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, comm->mpi->all);
    return value;
}

void pf_broadcast(pf_comm *comm, void *data, int64_t bytes) {
    if (!pf_agree(comm) || comm->size == 1)
        return;
    for (int64_t done = 0; done < bytes; done += LARGEST_PIECE)
        MPI_Bcast((char *)data + done, (int)PF_MIN(LARGEST_PIECE, bytes - done), MPI_BYTE, 0,
                  comm->mpi->all);
}

void *pf_gather(pf_comm *comm, pf_pool *pool, bool on_node, const void *item, int bytes) {
    void *all = pf_alloc(pool, comm->size, (size_t)bytes);
    if (!pf_agree(comm))
        return NULL;
    if (comm->size == 1)
        return memcpy(all, item, (size_t)bytes);
    MPI_Allgather(item, bytes, MPI_BYTE, all, bytes, MPI_BYTE,
                  on_node ? comm->mpi->node : comm->mpi->all);
    return all;
}

void pf_exchange(pf_comm *comm, const pf_message *messages, int64_t count) {
    int64_t pieces = 0;
    for (int64_t i = 0; i < count; i++)
        pieces += pf_ceil_div(messages[i].bytes, LARGEST_PIECE);
    pf_pool pool = {.context = comm->context};
    MPI_Request *requests = pf_alloc(&pool, pieces, sizeof(MPI_Request)), *request = requests;
    if (pf_agree(comm) && comm->size > 1) {
        for (const pf_message *message = messages; message < messages + count; message++)
            for (int64_t done = 0; done < message->bytes; done += LARGEST_PIECE) {
                char *data = (char *)message->data + done;
                int bytes = (int)PF_MIN(LARGEST_PIECE, message->bytes - done);
                MPI_Comm all = comm->mpi->all;
                if (message->sends)
                    MPI_Isend(data, bytes, MPI_BYTE, message->peer, EXCHANGE_TAG, all, request++);
                else
                    MPI_Irecv(data, bytes, MPI_BYTE, message->peer, EXCHANGE_TAG, all, request++);
                comm->bytes_sent += message->sends ? bytes : 0;
            }
        MPI_Waitall((int)pieces, requests, MPI_STATUSES_IGNORE);
    }
    pf_pool_clear(&pool);
}

bool pf_deal(pf_comm *comm, int64_t (*draw)(void *user), void *user, int *ranks_done) {
    if (*ranks_done == comm->size - 1)
        return false;
    MPI_Status status;
    /* A blocking receive would spin, on a core that this rank's own job needs. */
    for (int asked = 0;;) {
        MPI_Iprobe(MPI_ANY_SOURCE, DEALING_TAG, comm->mpi->all, &asked, &status);
        if (asked)
            break;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    MPI_Recv(NULL, 0, MPI_BYTE, status.MPI_SOURCE, DEALING_TAG, comm->mpi->all, MPI_STATUS_IGNORE);
    int64_t drawn = draw(user);
    MPI_Send(&drawn, 1, MPI_INT64_T, status.MPI_SOURCE, DEALING_TAG, comm->mpi->all);
    *ranks_done += drawn < 0;
    return true;
}

int64_t pf_ask_dealer(pf_comm *comm) {
    int64_t drawn;
    MPI_Sendrecv(NULL, 0, MPI_BYTE, 0, DEALING_TAG, &drawn, 1, MPI_INT64_T, 0, DEALING_TAG,
                 comm->mpi->all, MPI_STATUS_IGNORE);
    return drawn;
}
