/* Decisions about machines that are not at hand: made-up nodes, and made-up control groups. */
#include "check.h"

#include "base/path.h"
#include "core/host.h"
#include "core/placement.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static pf_gpu_list node_with(int count, bool exclusive) {
    pf_gpu_list list = {.count = count};
    for (int i = 0; i < count; i++)
        list.gpus[i].exclusive = exclusive;
    return list;
}

static void ranks_take_the_gpus_in_turn(void **state) {
    pf_gpu_list eight = node_with(8, false), one = node_with(1, false), none = node_with(0, false);
    for (int rank = 0; rank < 20; rank++) {
        assert_int_equal(pf_choose_gpu(&eight, rank), rank % 8);
        assert_int_equal(pf_choose_gpu(&one, rank), 0); /* as when a scheduler shows each its own */
        assert_int_equal(pf_choose_gpu(&none, rank), -1);
    }
}

static void unusable_gpus_are_passed_over(void **state) {
    pf_gpu_list list = node_with(8, false);
    *list.gpus[0].problem = *list.gpus[5].problem = 'x';
    static const int expected[] = {1, 2, 3, 4, 6, 7, 1};
    for (int rank = 0; rank < PF_COUNT(expected); rank++)
        assert_int_equal(pf_choose_gpu(&list, rank), expected[rank]);
}

/* A rank learns that a GPU is taken only by failing to open it, and then chooses again. */
static int acquire(unsigned *taken, int rank) {
    pf_gpu_list list = node_with(8, true);
    int index;
    while ((index = pf_choose_gpu(&list, rank)) >= 0 && (*taken >> index & 1))
        *list.gpus[index].problem = 'x';
    *taken |= index < 0 ? 0 : 1U << index;
    return index;
}

static void exclusive_gpus_are_found_whichever_are_taken(void **state) {
    for (unsigned by_others = 0; by_others < 256; by_others++)
        for (int backwards = 0; backwards < 2; backwards++) {
            unsigned taken = by_others;
            int available = 8 - __builtin_popcount(by_others);
            for (int i = 0; i < available; i++)
                assert_true(acquire(&taken, backwards ? available - 1 - i : i) >= 0);
            assert_int_equal(taken, 255);
            assert_int_equal(acquire(&taken, available), -1);
        }
}

static void a_process_keeps_its_exclusive_gpu(void **state) {
    pf_gpu_list exclusive = node_with(8, true), shared = node_with(8, false);
    exclusive.gpus[6].held = shared.gpus[6].held = true;
    assert_int_equal(pf_choose_gpu(&exclusive, 1), 6);
    assert_int_equal(pf_choose_gpu(&shared, 1), 1);
}

static void put(pf_pool *pool, const char *root, const char *name, const char *text) {
    assert_true(pf_write_file(pool, pf_join_path(pool, root, name), text, strlen(text)));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where) {
    return remove(path);
}

static void the_tightest_enclosing_limit_holds(void **state) {
    pf_context context = {0};
    pf_pool pool = {.context = &context};
    char root[] = "/tmp/ptyforge-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    put(&pool, root, "proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:   8000 kB\n");
    assert_int_equal(pf_host_memory(root), 8000 * 1024);

    put(&pool, root, "proc/self/cgroup", "0::/job/step\n");
    put(&pool, root, "sys/fs/cgroup/job/step/memory.max", "max\n");
    put(&pool, root, "sys/fs/cgroup/job/memory.max", "50000\n");
    put(&pool, root, "sys/fs/cgroup/job/memory.current", "30000\n");
    put(&pool, root, "sys/fs/cgroup/job/memory.stat",
        "anon 1\ninactive_file 4000\nactive_file 500\n");
    assert_int_equal(pf_host_memory(root), 24500);

    put(&pool, root, "proc/self/cgroup", "5:cpu:/\n4:memory:/slurm\n");
    put(&pool, root, "sys/fs/cgroup/memory/slurm/memory.limit_in_bytes", "7000\n");
    put(&pool, root, "sys/fs/cgroup/memory/slurm/memory.usage_in_bytes", "1000\n");
    assert_int_equal(pf_host_memory(root), 6000);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    pf_pool_clear(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_take_the_gpus_in_turn),
        cmocka_unit_test(unusable_gpus_are_passed_over),
        cmocka_unit_test(exclusive_gpus_are_found_whichever_are_taken),
        cmocka_unit_test(a_process_keeps_its_exclusive_gpu),
        cmocka_unit_test(the_tightest_enclosing_limit_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
