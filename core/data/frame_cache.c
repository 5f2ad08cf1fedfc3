#include "core/data/frame_cache.h"

#include "core/parallel/host.h"

#include <string.h>
#include <sys/mman.h>

enum { MEMORY_SHARE = 4 };

typedef struct pf_cached_frame {
    const void *counts; /* (window rows, window columns); NULL until the frame has been read */
    bool compact;       /* They have 16 bits, and are not floats. */
    bool is_divisible;  /* A part of the window reads the same on its own. */
    pf_window window;
    int64_t input_index, markers;
} cached_frame;

typedef struct {
    pf_source base;
    pf_source *files;
    pf_frame_cache *cache;
} cached_source;

static bool contains(pf_range outer, pf_range inner) {
    return outer.begin <= inner.begin && inner.end <= outer.end;
}

static bool serves(const cached_frame *entry, int64_t input_index, pf_window window) {
    return entry->counts && entry->input_index == input_index &&
           contains(entry->window.rows, window.rows) &&
           contains(entry->window.columns, window.columns) &&
           (entry->is_divisible || pf_window_area(window) == pf_window_area(entry->window));
}

static void recall(const cached_frame *entry, pf_window window, float *counts) {
    int64_t stride = pf_length(entry->window.columns), width = pf_length(window.columns);
    for (int64_t y = window.rows.begin; y < window.rows.end; y++, counts += width) {
        int64_t start = (y - entry->window.rows.begin) * stride + window.columns.begin -
                        entry->window.columns.begin;
        if (!entry->compact) {
            memcpy(counts, (const float *)entry->counts + start, (size_t)width * sizeof *counts);
            continue;
        }
        const uint16_t *row = (const uint16_t *)entry->counts + start;
        for (int64_t x = 0; x < width; x++)
            counts[x] = row[x] == PF_MASKED_16 ? PF_MASKED : (float)row[x];
    }
}

/* Returns whether every count fits 16 bits. */
static bool pack(const float *counts, int64_t area, uint16_t *packed) {
    int misfits = 0;
    for (int64_t i = 0; i < area; i++) {
        int whole = (int)PF_MIN(counts[i], (float)(PF_MASKED_16 - 1));
        misfits |= (float)whole != counts[i];
        packed[i] = (uint16_t)whole; /* PF_MASKED becomes PF_MASKED_16 */
    }
    return !misfits;
}

static void keep(pf_frame_cache *cache, cached_frame *entry, cached_frame read, void *scratch) {
    int64_t area = pf_window_area(read.window);
    read.compact = pack(read.counts, area, scratch);
    int64_t bytes = area * (int64_t)(read.compact ? sizeof(uint16_t) : sizeof(float));
    int64_t room = 8 * pf_ceil_div(bytes, 8);
    if (room * cache->frames > cache->capacity)
        return;
    int64_t place = __atomic_fetch_add(&cache->used, room, __ATOMIC_RELAXED);
    if (place + room > cache->capacity)
        return;
    read.counts = memcpy(cache->bytes + place, read.compact ? scratch : read.counts, (size_t)bytes);
    *entry = read;
}

/* No two threads read one frame at the same time, so an entry needs no lock. */
static bool read_frame(pf_source *base, int64_t frame, pf_window window, float *counts,
                       void *scratch) {
    const cached_source *source = (cached_source *)base;
    pf_frame_cache *cache = source->cache;
    pf_source *files = source->files;
    cached_frame *entry = frame < cache->frames ? &cache->entries[frame] : NULL;
    int64_t input_index = pf_input_index(base, frame);
    if (entry && serves(entry, input_index, window)) {
        recall(entry, window, counts);
        __atomic_fetch_add(&base->markers, entry->markers, __ATOMIC_RELAXED);
        return true;
    }
    if (!files->read(files, frame, window, counts, scratch))
        return false;
    /* Some of these may be of another thread's frame, but only their total is ever used. */
    int64_t markers = __atomic_exchange_n(&files->markers, 0, __ATOMIC_RELAXED);
    __atomic_fetch_add(&base->markers, markers, __ATOMIC_RELAXED);
    bool is_divisible = !__atomic_load_n(&files->has_negatives, __ATOMIC_RELAXED);
    if (entry && cache->is_filling)
        keep(cache, entry,
             (cached_frame){counts, false, is_divisible, window, input_index, markers}, scratch);
    return true;
}

static void close_source(pf_source *base) {
    const cached_source *source = (cached_source *)base;
    pf_source_close(source->files);
    if (!source->cache->is_filling)
        pf_clear_frame_cache(source->cache);
}

/* The system provides the pages only once they are written to. */
static void make_room(pf_frame_cache *cache, const pf_source *source, int ranks) {
    double all =
        (double)source->frames * (double)(source->shape[0] * source->shape[1] + 2) * sizeof(float);
    cache->capacity = (int64_t)fmin(all, (double)pf_host_memory("") / ranks / MEMORY_SHARE);
    /* If the memory is refused, as under `ulimit -v`, the scan is simply read again. */
    void *bytes = mmap(NULL, (size_t)cache->capacity, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    cache->bytes = bytes == MAP_FAILED ? NULL : bytes;
    if (cache->bytes) /* large pages are far quicker to fill, and to give back */
        madvise(cache->bytes, (size_t)cache->capacity, MADV_HUGEPAGE);
    cache->entries = cache->bytes ? PF_NEW(&cache->pool, cached_frame, source->frames) : NULL;
    cache->frames = cache->entries ? source->frames : 0;
}

pf_source *pf_through_cache(pf_frame_cache *cache, pf_source *source, int ranks) {
    if (!source)
        return source;
    if (cache->is_filling && !cache->bytes)
        make_room(cache, source, ranks);
    cached_source *cached = cache->entries ? PF_NEW(source->pool, cached_source, 1) : NULL;
    if (!cached)
        return source;
    *cached = (cached_source){*source, source, cache};
    cached->base.read = read_frame;
    cached->base.close = close_source;
    return &cached->base;
}

void pf_clear_frame_cache(pf_frame_cache *cache) {
    if (cache->bytes)
        munmap(cache->bytes, (size_t)cache->capacity);
    pf_pool_clear(&cache->pool);
    *cache = (pf_frame_cache){cache->pool, cache->is_filling};
}
