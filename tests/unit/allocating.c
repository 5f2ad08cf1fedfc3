#include "allocating.h"

#include <cJSON.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

allocations allocating;

static bool succeeds(void) {
    int64_t call = ++allocating.calls;
    if (allocating.note)
        allocating.note(call);
    if (call == allocating.failing_call)
        errno = ENOMEM;
    return call != allocating.failing_call;
}

static void *hold(void *block) {
    allocating.held += block != NULL;
    return block;
}

/* Declares the wrapper and the real function under the names that the linker gives them. */
#define WRAP(name)                                                                                 \
    __typeof__(name) wrap_##name __asm__("__wrap_" #name), real_##name __asm__("__real_" #name)
WRAP(malloc);
WRAP(calloc);
WRAP(realloc);
WRAP(aligned_alloc);
WRAP(posix_memalign);
WRAP(strdup);
WRAP(vasprintf);
WRAP(free);

void *wrap_malloc(size_t size) {
    return succeeds() ? hold(real_malloc(size)) : NULL;
}

void *wrap_calloc(size_t count, size_t size) {
    return succeeds() ? hold(real_calloc(count, size)) : NULL;
}

void *wrap_realloc(void *block, size_t size) {
    if (!block)
        return wrap_malloc(size);
    return succeeds() ? real_realloc(block, size) : NULL;
}

void *wrap_aligned_alloc(size_t alignment, size_t size) {
    return succeeds() ? hold(real_aligned_alloc(alignment, size)) : NULL;
}

int wrap_posix_memalign(void **block, size_t alignment, size_t size) {
    int error = succeeds() ? real_posix_memalign(block, alignment, size) : ENOMEM;
    allocating.held += !error;
    return error;
}

char *wrap_strdup(const char *text) {
    return succeeds() ? hold(real_strdup(text)) : NULL;
}

int wrap_vasprintf(char **text, const char *format, va_list arguments) {
    int length = succeeds() ? real_vasprintf(text, format, arguments) : -1;
    allocating.held += length >= 0;
    return length;
}

void wrap_free(void *block) {
    allocating.held -= block != NULL;
    real_free(block);
}

void watch_json(void) {
    cJSON_InitHooks(&(cJSON_Hooks){wrap_malloc, wrap_free});
}
