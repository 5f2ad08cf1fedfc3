/* Host memory that is freed together. */
#pragma once

#include "base/context.h"

#include <stddef.h>
#include <stdint.h>

typedef struct {
    pf_context *context;
    struct pf_allocation *last;
} pf_pool;

/* Returns zeroed memory for `count` items, or NULL with the failure recorded. */
void *pf_alloc(pf_pool *pool, int64_t count, size_t size);
#define PF_NEW(pool, type, count) ((type *)pf_alloc(pool, count, sizeof(type)))

/* The same for memory that is about to be filled whole. It asks for huge pages, which the system
 * provides several times as fast. */
void *pf_alloc_dense(pf_pool *pool, int64_t count, size_t size);

/* The same, with each page touched, so that its first use need not wait for the system. */
void *pf_alloc_touched(pf_pool *pool, int64_t bytes);

/* Formats text as printf() does. Returns "" if memory ran out. */
const char *pf_format(pf_pool *pool, const char *format, ...) PF_PRINTF(2);

void pf_pool_clear(pf_pool *pool);
