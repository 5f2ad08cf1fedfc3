/* The order of queued work, on a device that takes every liberty. Runs alone and under mpirun. */
#include "deferring.h"
#include "small_job.h"

#include "api/job.h"

static const void *world;

static ptyforge *streamed_job(const char *slots, deferral behaviour) {
    ptyforge *job = small_job("cpu");
    ptyforge_set_communicator(job, world);
    ptyforge_set(job, "device.memory_limit", world ? "158K" : "220K");
    ptyforge_set(job, "device.streams", slots);
    ptyforge_set(job, "frames_per_block", "2");
    job->wrap_device = defer_work;
    job->comm.node.threads = 1;
    deferring = behaviour;
    return job;
}

static uint64_t plain_fingerprint(void) {
    ptyforge *job = small_job("cpu");
    ptyforge_set_communicator(job, world);
    return fingerprint(job);
}

static void any_order_of_the_queues_gives_the_same_bits(void **state) {
    uint64_t expected = plain_fingerprint();
    assert_true(expected || ptyforge_mpi_rank() != 0);
    for (int eager = 0; eager <= PF_QUEUES; eager++)
        for (const char *const *slots = (const char *const[]){"1", "3", NULL}; *slots; slots++) {
            ptyforge *job = streamed_job(*slots, (deferral){eager, PF_QUEUES});
            assert_int_equal(ptyforge_load(job), PTYFORGE_OK);
            assert_true(job->experiment->datasets->stream.resident_frames <
                        job->experiment->datasets->local.count);
            assert_true(fingerprint(job) == expected);
        }
}

static ptyforge *moving_job(void) {
    ptyforge *job = ptyforge_create_from_file("tests/data/moving_frames.json");
    ptyforge_set_communicator(job, world);
    ptyforge_set(job, "device.type", "cpu");
    ptyforge_set(job, "scans.s.data.num_frames", "36");
    job->comm.node.threads = 1;
    return job;
}

static void so_it_does_for_minibatches_and_frames_that_move(void **state) {
    uint64_t expected = fingerprint(moving_job());
    assert_true(expected || ptyforge_mpi_rank() != 0);
    for (int eager = 0; eager <= PF_QUEUES; eager++) {
        ptyforge *job = moving_job();
        ptyforge_set(job, "device.memory_limit", world ? "1900K" : "2200K");
        job->wrap_device = defer_work;
        deferring = (deferral){eager, PF_QUEUES};
        assert_int_equal(ptyforge_load(job), PTYFORGE_OK);
        assert_true(job->experiment->datasets->stream.resident_frames <
                    job->experiment->datasets->local.count);
        assert_true(fingerprint(job) == expected);
    }
}

/* Each rank's band of this scan is taller than a frame. */
static ptyforge *tall_job(void) {
    ptyforge *job = ptyforge_create(
        "{\"device\": {\"type\": \"cpu\"}, \"scans\": {\"s\": {\"data\": {"
        "  \"name\": \"MoonFlowerScan\", \"shape\": 16, \"num_frames\": 300, \"density\": 0.5}}},"
        " \"engines\": {"
        "  \"a\": {\"name\": \"LSQML\", \"numiter\": 2, \"position_refinement\": true},"
        "  \"b\": {\"name\": \"ML\", \"numiter\": 2}}}");
    ptyforge_set_communicator(job, world);
    job->comm.node.threads = 1;
    return job;
}

static void halos_travel_before_the_interior_is_computed(void **state) {
    uint64_t expected = fingerprint(tall_job());
    assert_true(expected || ptyforge_mpi_rank() != 0);
    for (int eager = 0; eager <= PF_QUEUES && world; eager++) {
        ptyforge *job = tall_job();
        job->wrap_device = defer_work;
        deferring = (deferral){eager, PF_QUEUES};
        assert_true(fingerprint(job) == expected);
        assert_true(eager == PF_COMPUTE || deferring.overtaken_passes >= 2 * 8 + 2); /* gradients */
    }
}

static void a_missing_wait_would_show(void **state) {
    uint64_t expected = plain_fingerprint();
    for (int queue = 0; queue < PF_QUEUES && !world; queue++)
        assert_true(fingerprint(streamed_job("3", (deferral){queue, queue})) != expected);
}

/* Under mpirun it is the last rank's device that fails. */
static void any_failed_call_ends_the_job_on_every_rank(void **state) {
    for (int64_t call = 1, stride = 1;; call += stride, stride += call > 150) {
        ptyforge *job = streamed_job("3", (deferral){PF_QUEUES, PF_QUEUES});
        deferring.failing_call = job->comm.rank == job->comm.size - 1 ? call : 0;
        ptyforge_status status = ptyforge_iterate(job, INT64_MAX);
        if (status != PTYFORGE_OK) {
            assert_int_equal(status, PTYFORGE_NO_RESOURCE);
            assert_int_equal(ptyforge_iterate(job, 1), PTYFORGE_NO_RESOURCE);
            assert_contains(ptyforge_last_error(job), "the device failed on purpose");
        }
        ptyforge_destroy(job);
        if (status == PTYFORGE_OK) {
            assert_true(call > 500);
            return;
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_order_of_the_queues_gives_the_same_bits),
        cmocka_unit_test(so_it_does_for_minibatches_and_frames_that_move),
        cmocka_unit_test(halos_travel_before_the_interior_is_computed),
        cmocka_unit_test(a_missing_wait_would_show),
        cmocka_unit_test(any_failed_call_ends_the_job_on_every_rank),
    };
    world = ptyforge_mpi_start();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    ptyforge_mpi_stop();
    return failures;
}
