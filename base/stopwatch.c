#include "base/stopwatch.h"

#include "base/text.h"

#include <string.h>

#define SHORTEST_NAMED_SECONDS 5e-5

void pf_lap(const pf_context *context, const char *name) {
    pf_stopwatch *watch = context->stopwatch;
    if (!watch)
        return;
    int lap = 0;
    while (lap < watch->count && strcmp(watch->names[lap], name) != 0)
        lap++;
    if (lap == PF_MAX_LAPS)
        return;
    double now = pf_seconds();
    watch->count += lap == watch->count;
    watch->names[lap] = name;
    watch->seconds[lap] += now - watch->read_at;
    watch->read_at = now;
}

const char *pf_describe_laps(pf_pool *pool, const pf_stopwatch *now, const pf_stopwatch *earlier) {
    pf_text text = {.pool = pool};
    for (int lap = 0; lap < now->count; lap++) {
        double seconds = now->seconds[lap] - earlier->seconds[lap];
        if (seconds >= SHORTEST_NAMED_SECONDS)
            pf_append(&text, "%s%s %.1f", text.length ? ", " : "", now->names[lap], 1e3 * seconds);
    }
    return pf_string(&text);
}
