/* The plan of an FFT whose side is known only at run time. It works in place on the lines (rows or
 * columns) of a tile in shared memory; tile.cuh runs it.
 *
 * The side is a product of radices, so a pixel's index has a digit for each. A stage transforms
 * along one digit. The forward transform goes from the highest digit to the lowest and leaves the
 * frequencies with their digits reversed, and the inverse goes the same way back. Nothing is ever
 * sorted: a table says at which place of a line each pixel and each frequency lies. */
#pragma once

#include "base/maths.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The radices are all numbers from 2 to 20, and 24. */
enum { PF_MAX_RADIX = 20, PF_EXTRA_RADIX = 24, PF_MAX_STAGES = 4, PF_MAX_TILED_SIDE = 4096 };

typedef enum { PF_OF_PIXELS, PF_OF_FREQUENCIES, PF_DOMAINS } pf_domain;

/* The points that one thread transforms in a stage. Those of butterfly j are the pixels, in the
 * first stage, or the frequencies, in the last, from j on in steps of side / radix. */
typedef struct __attribute__((aligned(4))) {
    uint16_t place;   /* of its first point */
    uint16_t twiddle; /* point r is multiplied by exp(∓2πi r twiddle / side) */
} pf_butterfly;

/* Divides numbers under 2¹⁸ by a number under 2¹³, with one multiplication. */
typedef struct {
    uint32_t divisor, reciprocal;
} pf_divider;

static inline pf_divider pf_divider_for(int divisor) {
    pf_divider divider = {(uint32_t)divisor, (UINT32_C(1) << 31) / (uint32_t)divisor};
    return divider;
}

typedef struct {
    int radix;
    int stride;             /* the places from one of a butterfly's points to the next */
    int first;              /* the index of the stage's first butterfly */
    pf_divider butterflies; /* in a line */
} pf_stage;

typedef struct {
    int side;
    int length;      /* the places of a line, with the gaps that keep threads on different banks */
    int stage_count; /* 0 if the side has no such factors */
    pf_stage stages[PF_MAX_STAGES];
    /* The tables, on the device. */
    const pf_butterfly *butterflies;
    const uint16_t *places; /* (PF_DOMAINS, side) */
} pf_mixed_radix;

/* Chooses the stages for a side, and leaves the tables NULL. */
pf_mixed_radix pf_mixed_radix_for(int side);

/* Both tables lie in one array of so many bytes. */
int64_t pf_mixed_radix_bytes(const pf_mixed_radix *fft);

/* Writes the tables into `staged`, and points `fft` to where they will be `on_device`. */
void pf_fill_mixed_radix(pf_mixed_radix *fft, void *staged, const void *on_device);

/* Memory is read at full speed only in pieces of 64 bytes, which are 8 columns. */
enum { PF_FAST_LOG_COLUMNS = 3 };

/* The lines that a thread block takes, of each of its waves. */
typedef struct {
    int log_lines; /* their number is 2 to this power */
    int pitch;     /* the places from one line to the next */
    int waves;
    int tiles; /* in a frame */
    int threads;
    int64_t bytes; /* of shared memory */
} pf_tile_shape;

pf_tile_shape pf_tile_shape_for(const pf_mixed_radix *fft, bool of_columns, int64_t waves);

/* The threads that a processor has registers for. */
enum { PF_MAX_TILE_THREADS = 1024 };

#ifdef __cplusplus
}
#endif
