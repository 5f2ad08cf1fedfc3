/* The library in a process that has other users of CUDA. */
#include "small_job.h"

#include "kernels/cuda/driver.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static pf_driver driver;
static struct {
    CUresult (*create)(CUcontext *context, unsigned flags, CUdevice device);
    CUresult (*destroy)(CUcontext context);
    CUresult (*current)(CUcontext *context);
    CUresult (*primary_state)(CUdevice device, unsigned *flags, int *active);
    CUresult (*allocate)(CUdeviceptr *data, size_t bytes);
    CUresult (*upload)(CUdeviceptr to, const void *from, size_t bytes);
    CUresult (*download)(void *to, CUdeviceptr from, size_t bytes);
    CUresult (*memory)(size_t *available, size_t *total);
} cuda;

static void load_functions(void) {
    static const char *const names[] = {
        "cuCtxCreate_v2", "cuCtxDestroy_v2", "cuCtxGetCurrent", "cuDevicePrimaryCtxGetState",
        "cuMemAlloc_v2",  "cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2", "cuMemGetInfo_v2"};
    void *library = dlopen("libcuda.so.1", RTLD_NOW), *addresses[sizeof names / sizeof *names];
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        addresses[i] = dlsym(library, names[i]);
    memcpy(&cuda, (const void *)addresses, sizeof cuda);
}

static CUcontext current_context(void) {
    CUcontext context = NULL;
    cuda.current(&context);
    return context;
}

static int primary_is_active(void) {
    unsigned flags;
    int active = 0;
    cuda.primary_state(0, &flags, &active);
    return active;
}

/* Exits with 0 if the job fails with a message that names the fork and its cure. */
static void assert_refused_in_child(ptyforge *job) {
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        int told = ptyforge_iterate(job, 1) == PTYFORGE_NO_RESOURCE &&
                   strstr(ptyforge_last_error(job), "forked after CUDA") &&
                   strstr(ptyforge_last_error(job), "spawn");
        ptyforge_destroy(job);
        _exit(!told);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

static void a_child_forked_after_cuda_is_told_why_it_fails(void **state) {
    ptyforge *job = small_job("auto");
    assert_refused_in_child(job); /* so far only this program has started CUDA */
    assert_int_equal(ptyforge_load(job), PTYFORGE_OK);
    assert_refused_in_child(job);
    ptyforge *fresh = small_job("cuda");
    assert_refused_in_child(fresh);
    uint64_t hash = fingerprint(job);
    assert_true(hash && hash == fingerprint(fresh));
}

static int count_strange_contexts(const ptyforge_progress *progress, void *own) {
    return current_context() != own; /* which would cancel the job */
}

static void the_callers_own_context_stays_current_and_whole(void **state) {
    assert_null(current_context());
    uint64_t expected = fingerprint(small_job("cuda"));
    assert_null(current_context());

    CUcontext own;
    CUdeviceptr data;
    int sent = 42, received = 0;
    assert_int_equal(cuda.create(&own, 0, 0), CUDA_SUCCESS);
    assert_int_equal(cuda.allocate(&data, sizeof sent), CUDA_SUCCESS);
    cuda.upload(data, &sent, sizeof sent);
    ptyforge *job = small_job("cuda");
    ptyforge_set_progress(job, count_strange_contexts, own);
    assert_int_equal(ptyforge_iterate(job, 1), PTYFORGE_OK);
    assert_ptr_equal(current_context(), own);
    assert_true(fingerprint(job) == expected);
    assert_ptr_equal(current_context(), own);
    assert_int_equal(cuda.download(&received, data, sizeof received), CUDA_SUCCESS);
    assert_int_equal(received, sent);
    cuda.destroy(own);
}

static void memory_is_back_at_its_baseline_after_each_of_100_jobs(void **state) {
    CUcontext primary;
    size_t baseline = 0, available, total;
    driver.retain(&primary, 0);
    for (int i = 0; i < 104; i++) {
        ptyforge *job = small_job("cuda");
        ptyforge_set(job, "scans.s.data.shape", i % 2 ? "64" : "90");
        ptyforge_set(job, "device.memory_limit", i % 4 < 2 ? "null" : "8M");
        assert_true(fingerprint(job));
        driver.push(primary);
        cuda.memory(&available, &total);
        driver.pop(&primary);
        baseline = i < 4 ? available : baseline; /* the first jobs load the kernels */
        assert_int_equal(available, baseline);
    }
    driver.release(0);
}

static void the_gpu_is_given_up_only_when_asked(void **state) {
    uint64_t expected = fingerprint(small_job("cuda"));
    assert_true(primary_is_active());
    ptyforge_release_gpus();
    assert_false(primary_is_active());
    assert_true(fingerprint(small_job("cuda")) == expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_forked_after_cuda_is_told_why_it_fails),
        cmocka_unit_test(the_callers_own_context_stays_current_and_whole),
        cmocka_unit_test(memory_is_back_at_its_baseline_after_each_of_100_jobs),
        cmocka_unit_test(the_gpu_is_given_up_only_when_asked),
    };
    char problem[1];
    if (!pf_load_driver(&driver, problem, sizeof problem) || driver.start(0) != CUDA_SUCCESS)
        return SKIPPED;
    load_functions();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
