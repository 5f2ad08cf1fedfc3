/* Fails the library's n-th allocation, and counts the blocks that it holds. A program that uses
 * this is linked with --wrap for each function that allocating.c wraps. */
#pragma once

#include <stdint.h>

typedef struct {
    _Atomic int64_t calls;      /* so far */
    int64_t failing_call;       /* counted from 1; 0 for none */
    _Atomic int64_t held;       /* blocks that have not been freed */
    void (*note)(int64_t call); /* called from within each allocation, unless NULL */
} allocations;

extern allocations allocating;

/* Makes cJSON's allocations count as the library's. */
void watch_json(void);
