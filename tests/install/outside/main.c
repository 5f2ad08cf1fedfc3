/* Runs a config, and prints what the result file holds: outside CONFIG RESULT.ptyr */
#include <ptyforge.h>

#include <stdio.h>

int main(int count, char **words) {
    ptyforge *job = count == 3 ? ptyforge_create_from_file(words[1]) : NULL;
    if (!job)
        return PTYFORGE_BAD_CONFIG;
    const void *errors;
    int64_t shape[3];
    int failed = ptyforge_set_output(job, words[2]) || ptyforge_run(job) ||
                 ptyforge_read(job, words[2], NULL, PTYFORGE_ERRORS, &errors, shape);
    if (failed)
        fprintf(stderr, "%s\n", ptyforge_last_error(job));
    else
        printf("%s: %lld records\n", ptyforge_version(), (long long)shape[0]);
    ptyforge_destroy(job);
    return failed;
}
