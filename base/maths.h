/* The complex type and small arithmetic, for C and CUDA alike. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define PF_INLINE static __host__ __device__ __forceinline__
#else
#define PF_INLINE static inline __attribute__((always_inline))
#endif

#ifdef __CUDA_ARCH__
#define PF_UNROLL _Pragma("unroll")
#else
#define PF_UNROLL
#endif

#define PF_KEV_METRES 1.23984193e-9 /* A photon's energy times its wavelength, hc. */

#define PF_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PF_MAX(a, b) ((a) > (b) ? (a) : (b))
#define PF_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* A complex number, laid out as FFTW, cuFFT and NumPy expect. */
typedef struct __attribute__((aligned(8))) {
    float re, im;
} pf_complex;

PF_INLINE pf_complex pf_make(float re, float im) {
    pf_complex z = {re, im};
    return z;
}

PF_INLINE pf_complex pf_add(pf_complex a, pf_complex b) {
    return pf_make(a.re + b.re, a.im + b.im);
}

PF_INLINE pf_complex pf_sub(pf_complex a, pf_complex b) {
    return pf_make(a.re - b.re, a.im - b.im);
}

PF_INLINE pf_complex pf_scale(float s, pf_complex a) {
    return pf_make(s * a.re, s * a.im);
}

/* Returns s a + t b. */
PF_INLINE pf_complex pf_mix(float s, pf_complex a, float t, pf_complex b) {
    return pf_make(s * a.re + t * b.re, s * a.im + t * b.im);
}

PF_INLINE pf_complex pf_mul(pf_complex a, pf_complex b) {
    return pf_make(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

/* Returns conj(a) b. */
PF_INLINE pf_complex pf_conj_mul(pf_complex a, pf_complex b) {
    return pf_make(a.re * b.re + a.im * b.im, a.re * b.im - a.im * b.re);
}

/* Returns Re(conj(a) b). */
PF_INLINE float pf_dot(pf_complex a, pf_complex b) {
    return a.re * b.re + a.im * b.im;
}

/* The same, in double precision. */
PF_INLINE double pf_wide_dot(pf_complex a, pf_complex b) {
    return (double)a.re * b.re + (double)a.im * b.im;
}

PF_INLINE float pf_norm(pf_complex a) {
    return pf_dot(a, a);
}

PF_INLINE pf_complex pf_polar(double modulus, double phase) {
    return pf_make((float)(modulus * cos(phase)), (float)(modulus * sin(phase)));
}

PF_INLINE int64_t pf_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

/* Cuts `count` into the fewest near-equal parts of at most `max_part`, and returns the size of the
 * first. That avoids a last part which is too small to be fast. */
PF_INLINE int64_t pf_even_part(int64_t count, int64_t max_part) {
    return pf_ceil_div(count, pf_ceil_div(count, max_part));
}

PF_INLINE int64_t pf_clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

/* Returns a mod n, in [0, n). */
PF_INLINE int64_t pf_wrap(int64_t a, int64_t n) {
    return (a % n + n) % n;
}

/* The signed frequency of index i in a transform of n points. */
PF_INLINE int64_t pf_frequency(int64_t i, int64_t n) {
    return (i + n / 2) % n - n / 2;
}

/* Compares two doubles, for qsort(). */
static inline int pf_ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The integers from `begin` up to, not including, `end`. */
typedef struct {
    int64_t begin, end;
} pf_range;

PF_INLINE int64_t pf_length(pf_range range) {
    return PF_MAX(range.end - range.begin, 0);
}

PF_INLINE pf_range pf_overlap(pf_range a, pf_range b) {
    pf_range both = {PF_MAX(a.begin, b.begin), PF_MIN(a.end, b.end)};
    return both;
}

PF_INLINE pf_range pf_widened(pf_range range, int64_t by) {
    pf_range wider = {range.begin - by, range.end + by};
    return wider;
}

/* A complex array on the host, of shape (planes, rows, columns). */
typedef struct {
    pf_complex *data;
    int64_t planes, rows, columns;
} pf_image;

PF_INLINE int64_t pf_image_size(const pf_image *image) {
    return image->planes * image->rows * image->columns;
}

PF_INLINE pf_image pf_plane_of(const pf_image *image, int64_t plane) {
    pf_image part = {image->data + plane * image->rows * image->columns, 1, image->rows,
                     image->columns};
    return part;
}

/* Σ |z|² over all pixels of all planes. */
PF_INLINE double pf_image_power(pf_image image) {
    double power = 0;
    for (int64_t i = 0; i < pf_image_size(&image); i++)
        power += pf_norm(image.data[i]);
    return power;
}
