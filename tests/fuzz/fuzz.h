/* What the libFuzzer targets share. */
#pragma once

#include "base/pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s does not hold\n", __FILE__, __LINE__, #condition);          \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* The input with a NUL after it. */
static inline char *text_of(pf_pool *pool, const uint8_t *data, size_t size) {
    char *text = pf_alloc(pool, 1, size + 1);
    require(text);
    return memcpy(text, data, size);
}
