/* What keeps the frames of a live scan from waiting: the reserve, the rehearsal, and a writer that
 * gives way. */
#include "small_job.h"

#include "api/live/rehearsal.h"
#include "io/hdf5/writer.h"

#include <pthread.h>
#include <unistd.h>

static const char *device_type;
static const pf_backend *plain;
static int allocations;

static void *count_allocation(pf_device *device, pf_memory memory, int64_t bytes) {
    allocations++;
    return plain->allocate(device, memory, bytes);
}

static pf_device *count_allocations(pf_device *device) {
    static pf_backend counting;
    plain = device->backend;
    counting = *plain;
    counting.allocate = count_allocation;
    device->backend = &counting;
    return device;
}

static ptyforge *counted_job(bool has_reserve, int64_t memory_limit) {
    ptyforge *job = small_job(device_type);
    if (memory_limit)
        ptyforge_set(job, "device.memory_limit",
                     pf_format(&job->pool, "%lld", (long long)memory_limit));
    assert_int_equal(ptyforge_validate(job), PTYFORGE_OK);
    job->wrap_device = count_allocations;
    job->reserve =
        has_reserve ? pf_open_reserve(&job->comm, &job->pool, &job->config->device) : NULL;
    allocations = 0;
    return job;
}

static void a_job_with_a_reserve_allocates_nothing_and_gives_the_same_bits(void **state) {
    uint64_t expected = fingerprint(counted_job(false, 0));
    assert_true(expected != 0 && allocations > 10);
    assert_true(fingerprint(counted_job(true, 0)) == expected);
    assert_int_equal(allocations, 0);
}

static void a_job_that_needs_all_memory_gets_it_back(void **state) {
    ptyforge *job = counted_job(false, 0);
    assert_int_equal(ptyforge_load(job), PTYFORGE_OK);
    int64_t wanted = pf_device_total(&job->memory);
    uint64_t expected = fingerprint(job);
    int without_reserve = allocations;
    job = counted_job(true, wanted);
    assert_int_equal(ptyforge_load(job), PTYFORGE_OK);
    assert_int_equal(pf_device_total(&job->memory), wanted);
    assert_true(fingerprint(job) == expected);
    assert_true(allocations > without_reserve / 2); /* the host's part is still used */
}

static void the_engines_are_rehearsed_without_any_file(void **state) {
    static const char *const settings[][2] = {
        {"scans.s.subpixel", "true"},
        {"engines", "{\"e\": {\"name\": \"DM\", \"numiter\": 9}}"},
        {"scans.s.propagation", "nearfield"},
        {"scans.s.slices", "{\"count\": 2, \"thickness\": 1e-6}"},
    };
    for (int i = 0; i < PF_COUNT(settings); i++) {
        ptyforge *job =
            ptyforge_create("{\"scans\": {\"s\": {\"data\": {\"name\": \"Auto\", \"timeout\": 1,"
                            " \"file\": \"/none/master.h5\", \"shape\": 32, \"rebin\": 2,"
                            " \"positions\": {\"file\": \"/none/positions.csv\"}}}}}");
        ptyforge_set(job, "device.type", device_type);
        ptyforge_set(job, settings[i][0], settings[i][1]);
        assert_int_equal(ptyforge_validate(job), PTYFORGE_OK);
        job->reserve = pf_open_reserve(&job->comm, &job->pool, &job->config->device);
        assert_int_equal(pf_side_to_rehearse(job->config, 0), 16);
        assert_int_equal(pf_side_to_rehearse(job->config, 1), 0);
        assert_true(pf_rehearse(job, 16));
        ptyforge_destroy(job);
    }
}

enum { PLANES = 3, ROWS = 1500, COLUMNS = 1001 }; /* more than a writer leaves room for */
static float values[PLANES * ROWS * COLUMNS], found[PLANES * ROWS * COLUMNS];
static bool is_wanted;
static atomic_bool has_started, has_written;

static void *write_values(void *path) {
    pf_context context = {.gives_way_to = &is_wanted};
    pf_writer writer;
    pf_writer_start(&writer, &context, path, 0);
    __atomic_store_n(&is_wanted, true, __ATOMIC_RELAXED);
    has_started = true;
    pf_write_array(&writer, writer.file, "values", "array", H5T_NATIVE_FLOAT, 3,
                   (int64_t[]){PLANES, ROWS, COLUMNS}, values);
    has_written = true;
    return pf_writer_finish(&writer) ? path : NULL;
}

static void a_writer_leaves_hdf5_to_others_while_they_want_it(void **state) {
    char path[] = "/tmp/ptyforge-XXXXXX";
    close(mkstemp(path));
    for (int i = 0; i < PF_COUNT(values); i++)
        values[i] = (float)i;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, write_values, path), 0);
    while (!has_started)
        usleep(1000);
    pf_h5_leave(pf_h5_enter());
    assert_false(has_written);
    __atomic_store_n(&is_wanted, false, __ATOMIC_RELAXED);
    void *outcome;
    pthread_join(thread, &outcome);
    assert_non_null(outcome);
    hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    hid_t dataset = H5Dopen2(file, "values", H5P_DEFAULT);
    H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, found);
    pf_h5_close(dataset);
    pf_h5_close(file);
    unlink(path);
    assert_at_most(distance_between(found, values, PF_COUNT(values)), 0);
}

int main(int count, char **words) {
    device_type = count > 1 ? words[1] : "cpu";
    if (strcmp(device_type, "cpu") != 0 && !fingerprint(small_job(device_type)))
        return SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_with_a_reserve_allocates_nothing_and_gives_the_same_bits),
        cmocka_unit_test(a_job_that_needs_all_memory_gets_it_back),
        cmocka_unit_test(the_engines_are_rehearsed_without_any_file),
        cmocka_unit_test(a_writer_leaves_hdf5_to_others_while_they_want_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
