/* Unscaled 2-D transforms of square arrays, by FFTW. */
#pragma once

#include "base/maths.h"
#include "base/pool.h"

typedef struct {
    struct fftwf_plan_s *forward, *inverse;
} pf_fft;

/* Plans for `side` rows that lie `pitch` apart, in arrays aligned as `data` and `spare` are. */
bool pf_fft_plan(pf_context *context, pf_fft *fft, int side, int pitch, pf_complex *data,
                 pf_complex *spare);
void pf_fft_free(pf_fft *fft);

/* Transforms `data` in place and overwrites `spare`. Any number of threads may share a plan. */
void pf_fft_run(const pf_fft *fft, pf_complex *data, pf_complex *spare, bool inverse);

/* Plans, transforms each plane of a square image, and forgets the plan. */
bool pf_fft_image(pf_context *context, pf_image *image, bool inverse);
