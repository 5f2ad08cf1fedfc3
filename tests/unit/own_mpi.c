/* A program that runs MPI itself. For 3 ranks; with the argument "big", the test of a large buffer.
 */
#include "small_job.h"

#include "core/parallel/comm.h"

#include <math.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static int rank;

static void jobs_run_on_the_callers_communicators(void **state) {
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0, rank, &part);
    /* A receive that the caller has posted must not catch the library's messages. */
    int own = -1;
    MPI_Request request;
    MPI_Irecv(&own, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, part, &request);
    ptyforge *job = small_job("cpu");
    assert_int_equal(ptyforge_set_communicator(job, (const void *)&part), PTYFORGE_OK);
    uint64_t hash = fingerprint(job);
    MPI_Send(&rank, 1, MPI_INT, rank == 2, 0, part);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert_int_equal(own, rank);
    assert_true(rank == 0 ? hash == fingerprint(small_job("cpu")) : (hash != 0) == (rank == 1));
    MPI_Comm_free(&part);
}

static void one_rank_can_cancel_all(void **state) {
    MPI_Comm world = MPI_COMM_WORLD;
    ptyforge *job = small_job("cpu");
    ptyforge_set_communicator(job, (const void *)&world);
    assert_int_equal(ptyforge_iterate(job, 1), PTYFORGE_OK);
    if (rank == 2)
        ptyforge_cancel(job);
    assert_int_equal(ptyforge_iterate(job, 9), PTYFORGE_CANCELLED);
    assert_int_equal(ptyforge_iterations_left(job), 3);
    assert_int_equal(ptyforge_iterate(job, 9), PTYFORGE_OK);
    ptyforge_destroy(job);
}

static void a_setting_on_one_rank_is_refused_until_all_have_it(void **state) {
    MPI_Comm world = MPI_COMM_WORLD;
    ptyforge *job = small_job("cpu");
    ptyforge_set_communicator(job, (const void *)&world);
    assert_int_equal(ptyforge_validate(job), PTYFORGE_OK);
    if (rank == 1)
        ptyforge_set(job, "seed", "12345");
    assert_int_equal(ptyforge_iterate(job, 1), PTYFORGE_BAD_CONFIG);
    assert_non_null(strstr(ptyforge_last_error(job), "seed is 12345 here"));
    if (rank != 1)
        ptyforge_set(job, "seed", "12345");
    assert_int_equal(ptyforge_iterate(job, 1), PTYFORGE_OK);
    ptyforge_destroy(job);
}

enum { SIDE = 8, PART = 4, PARTS = 3 };

/* Each part lies above the one before, so that the object grows and frames change their rank. */
static ptyforge_status add_part(ptyforge *job, int part, double step_m) {
    float counts[PART][SIDE * SIDE];
    double positions_m[PART][2];
    for (int frame = 0; frame < PART; frame++) {
        int number = part * PART + frame;
        for (int i = 0; i < SIDE * SIDE; i++)
            counts[frame][i] = (float)(i * i % 11 + (i + number) % 3);
        positions_m[frame][0] = -step_m * number;
        positions_m[frame][1] = step_m * (number % 3);
    }
    return ptyforge_add_frames(job, "s", counts, PTYFORGE_FLOAT32, PART, SIDE, SIDE, *positions_m,
                               NULL);
}

static ptyforge *job_with_first_part(MPI_Comm ranks) {
    ptyforge *job = ptyforge_create("{\"engines\": {\"a\": {\"name\": \"DM\", \"numiter\": 2}}}");
    ptyforge_set(job, "device.type", "cpu");
    ptyforge_set(job, "scans.s.illumination", "{\"model\": \"stxm\", \"aperture\": null}");
    ptyforge_set_communicator(job, (const void *)&ranks);
    assert_int_equal(add_part(job, 0, 2e-6), PTYFORGE_OK);
    assert_int_equal(ptyforge_iterate(job, 1), PTYFORGE_OK);
    return job;
}

/* Adds the other parts between iterations. The object is valid on rank 0, until `job` is used. */
static const float *grown_object(ptyforge *job, int64_t shape[3]) {
    const void *object = NULL;
    for (int part = 1; part < PARTS; part++) {
        assert_int_equal(add_part(job, part, 2e-6), PTYFORGE_OK);
        assert_int_equal(ptyforge_iterate(job, 1), PTYFORGE_OK);
    }
    assert_int_equal(ptyforge_get(job, NULL, PTYFORGE_OBJECT, &object, shape), PTYFORGE_OK);
    return object;
}

static void expect_growth_as_on_one_rank(ptyforge *shared) {
    ptyforge *alone = job_with_first_part(MPI_COMM_SELF);
    int64_t shapes[2][3];
    const float *found = grown_object(shared, shapes[0]), *wanted = grown_object(alone, shapes[1]);
    double error = 0, power = 0;
    if (rank == 0) {
        assert_memory_equal(shapes[0], shapes[1], sizeof *shapes);
        for (int64_t i = 0; i < 2 * shapes[1][1] * shapes[1][2]; i++) {
            error += pow(found[i] - wanted[i], 2);
            power += pow(wanted[i], 2);
        }
        assert_true(shapes[0][1] > 2L * SIDE && sqrt(error / power) <= 1e-4);
    }
    ptyforge_destroy(alone);
    ptyforge_destroy(shared);
}

static void added_frames_fit_as_on_one_rank(void **state) {
    expect_growth_as_on_one_rank(job_with_first_part(MPI_COMM_WORLD));
}

static void frames_that_one_rank_spoils_are_refused_by_all(void **state) {
    ptyforge *job = job_with_first_part(MPI_COMM_WORLD);
    assert_int_equal(add_part(job, 1, rank == 2 ? NAN : 2e-6), PTYFORGE_BAD_DATA);
    assert_non_null(strstr(ptyforge_last_error(job), "the position of the new frame"));
    assert_int_equal(rank == 1 ? ptyforge_add_frames(job, "s", NULL, 0, 0, 0, 0, NULL, NULL)
                               : add_part(job, 1, 2e-6),
                     PTYFORGE_BAD_CONFIG);
    /* Other positions show only once the frames join. */
    assert_int_equal(add_part(job, 1, rank == 1 ? 3e-6 : 2e-6), PTYFORGE_OK);
    assert_int_equal(ptyforge_iterate(job, 1), PTYFORGE_BAD_CONFIG);
    assert_non_null(strstr(ptyforge_last_error(job), "added last are left out"));
    expect_growth_as_on_one_rank(job);
}

static bool takes_gpu_memory(const char *stated) {
    pf_context context = {0};
    pf_comm comm;
    MPI_Comm world = MPI_COMM_WORLD;
    setenv("PTYFORGE_CUDA_AWARE_MPI", stated, true);
    pf_comm_open(&comm, &context, (const void *)&world);
    unsetenv("PTYFORGE_CUDA_AWARE_MPI");
    pf_comm_close(&comm);
    return comm.takes_gpu_memory;
}

static void mpi_gets_gpu_memory_only_if_every_rank_allows_it(void **state) {
    assert_true(takes_gpu_memory("1"));
    assert_false(takes_gpu_memory(rank == 2 ? "0" : "1"));
}

static void a_buffer_may_pass_2_gib(void **state) {
    pf_context context = {0};
    pf_comm comm;
    MPI_Comm world = MPI_COMM_WORLD;
    pf_comm_open(&comm, &context, (const void *)&world);
    int64_t count = (INT64_C(1) << 29) + 12345;
    pf_pool pool = {.context = &context};
    float *values = PF_NEW(&pool, float, count + pf_meeting_floats(&comm));
    for (int64_t i = 0; rank == 0 && i < count; i += 4099)
        values[i] = values[count - 1] = 1;
    pf_exchange(&comm, &(pf_message){1 - rank, rank == 0, values, 4 * count}, rank < 2);
    pf_all_reduce_in_step(&comm, values, count);
    for (int64_t i = 0; i < count; i += 4099)
        assert_true(values[i] == 2 && values[count - 1] == 2 && values[i + 1] == 0);
    pf_pool_clear(&pool);
    pf_comm_close(&comm);
}

int main(int count, char **words) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_run_on_the_callers_communicators),
        cmocka_unit_test(one_rank_can_cancel_all),
        cmocka_unit_test(a_setting_on_one_rank_is_refused_until_all_have_it),
        cmocka_unit_test(added_frames_fit_as_on_one_rank),
        cmocka_unit_test(frames_that_one_rank_spoils_are_refused_by_all),
        cmocka_unit_test(mpi_gets_gpu_memory_only_if_every_rank_allows_it),
    };
    const struct CMUnitTest big_tests[] = {cmocka_unit_test(a_buffer_may_pass_2_gib)};
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int failures = count > 1 ? cmocka_run_group_tests(big_tests, NULL, NULL)
                             : cmocka_run_group_tests(tests, NULL, NULL);
    MPI_Finalize();
    return failures;
}
