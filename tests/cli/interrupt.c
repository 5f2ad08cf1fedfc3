/* Preloaded by test_outputs.py. The INTERRUPT_AT-th call that changes a file kills the process, or
 * fails if INTERRUPT_BY is "failure". With NO_HARD_LINKS, it acts like a file system without. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static bool interrupts(void) {
    static long calls;
    if (++calls != strtol(getenv("INTERRUPT_AT"), NULL, 10))
        return false;
    printf("interrupted\n");
    fflush(stdout);
    if (strcmp(getenv("INTERRUPT_BY"), "failure") != 0)
        raise(SIGKILL);
    errno = EIO;
    return true;
}

int rename(const char *from, const char *to) {
    return interrupts() ? -1 : REAL(rename)(from, to);
}

int link(const char *from, const char *to) {
    errno = EPERM;
    return getenv("NO_HARD_LINKS") || interrupts() ? -1 : REAL(link)(from, to);
}

int unlink(const char *path) {
    return interrupts() ? -1 : REAL(unlink)(path);
}

int fdatasync(int file) {
    return interrupts() ? -1 : 0;
}

ssize_t pwrite(int file, const void *data, size_t size, off_t offset) {
    struct stat status;
    bool on_disk = fstat(file, &status) == 0 && status.st_nlink > 0;
    return on_disk && interrupts() ? -1 : REAL(pwrite)(file, data, size, offset);
}

ssize_t pwrite64(int file, const void *data, size_t size, off_t offset) {
    return pwrite(file, data, size, offset);
}

size_t fwrite(const void *data, size_t size, size_t count, FILE *file) {
    bool stops = file != stdout && file != stderr && interrupts();
    return stops ? 0 : REAL(fwrite)(data, size, count, file);
}
