#include "base/pool.h"

#include "base/phrase.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

struct pf_allocation {
    struct pf_allocation *previous;
    max_align_t data[];
};

void *pf_alloc(pf_pool *pool, int64_t count, size_t size) {
    double bytes = (double)count * (double)size;
    struct pf_allocation *allocation = NULL;
    if (count >= 0 && bytes < 0x1p60)
        allocation = calloc(1, sizeof *allocation + (size_t)count * size);
    if (!allocation) {
        pf_fail(pool->context, PF_NO_RESOURCE, "out of host memory: could not get %s",
                pf_bytes(bytes).text);
        return NULL;
    }
    allocation->previous = pool->last;
    pool->last = allocation;
    return allocation->data;
}

void *pf_alloc_dense(pf_pool *pool, int64_t count, size_t size) {
    const size_t huge_page = 2 << 20;
    char *data = pf_alloc(pool, count, size);
    size_t bytes = (size_t)count * size, before = -(uintptr_t)data % huge_page;
    if (data && bytes >= before + huge_page)
        madvise(data + before, (bytes - before) / huge_page * huge_page, MADV_HUGEPAGE);
    return data;
}

void *pf_alloc_touched(pf_pool *pool, int64_t bytes) {
    enum { SMALLEST_PAGE = 4096 };
    char *data = pf_alloc_dense(pool, bytes, 1);
    for (int64_t i = 0; data && i < bytes; i += SMALLEST_PAGE)
        ((volatile char *)data)[i] = 0;
    return data;
}

const char *pf_format(pf_pool *pool, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = PF_NEW(pool, char, length + 1);
    if (!text)
        return "";
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void pf_pool_clear(pf_pool *pool) {
    while (pool->last) {
        struct pf_allocation *previous = pool->last->previous;
        free(pool->last);
        pool->last = previous;
    }
}
