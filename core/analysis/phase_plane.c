#include "core/analysis/phase_plane.h"

#include <complex.h>

static double complex widen(pf_complex z) {
    return isfinite(pf_norm(z)) ? z.re + I * z.im : 0;
}

/* It looks at one row in so many. */
static pf_plane slope_within(const pf_image *image, const pf_range window[2], int64_t rows,
                             const uint8_t *mask) {
    double complex sums[2] = {0, 0};
    const int64_t steps[2] = {image->columns, 1};
    for (int64_t y = window[0].begin; y < window[0].end; y += rows)
        for (int64_t x = window[1].begin; x < window[1].end; x++)
            for (int axis = 0; axis < 2; axis++) {
                int64_t i = y * image->columns + x, next = i + steps[axis];
                if ((axis ? x : y) + 1 < window[axis].end && (!mask || (mask[i] && mask[next])))
                    sums[axis] += widen(pf_conj_mul(image->data[i], image->data[next]));
            }
    return (pf_plane){0, {carg(sums[0]), carg(sums[1])}};
}

pf_plane pf_mean_slope(const pf_image *image, const uint8_t *mask) {
    return slope_within(image, (pf_range[]){{0, image->rows}, {0, image->columns}}, 1, mask);
}

double pf_mean_phase(const pf_image *image, const uint8_t *mask) {
    double complex sum = 0;
    for (int64_t i = 0; i < image->rows * image->columns; i++)
        sum += mask[i] ? widen(image->data[i]) : 0;
    return carg(sum);
}

pf_plane pf_fit_plane(const pf_image *image, const float *values, const uint8_t *mask) {
    double sums[3][4] = {0}; /* of the products of (1, y, x) with (1, y, x, value) */
    for (int64_t y = 0, i = 0; y < image->rows; y++)
        for (int64_t x = 0; x < image->columns; x++, i++) {
            const double terms[4] = {1, (double)y, (double)x, values[i]};
            for (int a = 0; mask[i] && a < 3; a++)
                for (int b = 0; b < 4; b++)
                    sums[a][b] += terms[a] * terms[b];
        }
    double count = fmax(sums[0][0], 1);
    for (int a = 1; a < 3; a++) {
        for (int b = 1; b < 4; b++)
            sums[a][b] -= sums[0][a] * sums[0][b] / count;
        sums[a][a] += 1e-3 * count; /* so that pixels on one line give no slope across it */
    }
    double determinant = sums[1][1] * sums[2][2] - sums[1][2] * sums[2][1];
    double down = (sums[2][2] * sums[1][3] - sums[1][2] * sums[2][3]) / determinant;
    double right = (sums[1][1] * sums[2][3] - sums[2][1] * sums[1][3]) / determinant;
    return (pf_plane){(sums[0][3] - down * sums[0][1] - right * sums[0][2]) / count, {down, right}};
}

static pf_complex *phasors_of_row(pf_pool *pool, double slope, int64_t columns) {
    pf_complex *phasors = PF_NEW(pool, pf_complex, columns);
    for (int64_t x = 0; phasors && x < columns; x++)
        phasors[x] = pf_polar(1, -slope * (double)x);
    return phasors;
}

void pf_remove_plane(pf_context *context, pf_image *image, pf_plane plane) {
    pf_pool pool = {.context = context};
    const pf_complex *across = phasors_of_row(&pool, plane.slope[1], image->columns);
    for (int64_t y = 0; across && y < image->rows; y++) {
        pf_complex down = pf_polar(1, -pf_plane_at(&plane, y, 0));
        pf_complex *row = image->data + y * image->columns;
        for (int64_t x = 0; x < image->columns; x++)
            row[x] = pf_mul(row[x], pf_mul(down, across[x]));
    }
    pf_pool_clear(&pool);
}

pf_image pf_cut_and_bin(pf_pool *pool, const pf_image *image, const pf_range window[2], int64_t bin,
                        bool keeps_slope) {
    int64_t rows = pf_length(window[0]), columns = pf_length(window[1]);
    pf_image out = {NULL, 1, pf_ceil_div(rows, bin), pf_ceil_div(columns, bin)};
    pf_plane plane = keeps_slope ? (pf_plane){0} : slope_within(image, window, bin, NULL);
    const pf_complex *across = phasors_of_row(pool, plane.slope[1], columns);
    double *moduli = PF_NEW(pool, double, pf_image_size(&out));
    out.data = across && moduli ? PF_NEW(pool, pf_complex, pf_image_size(&out)) : NULL;
    if (!out.data)
        return out;
        /* The rows of one bin go to one thread. */
#pragma omp parallel for num_threads(pool->context->threads) schedule(static, bin)
    for (int64_t y = 0; y < rows; y++) {
        pf_complex down = pf_polar(1, -pf_plane_at(&plane, y, 0));
        const pf_complex *row = image->data + (window[0].begin + y) * image->columns;
        for (int64_t x = 0, i = y / bin * out.columns; x < columns; i++)
            for (int64_t end = PF_MIN(x + bin, columns); x < end; x++) {
                pf_complex z = pf_mul(row[window[1].begin + x], pf_mul(down, across[x]));
                if (!isfinite(pf_norm(z)))
                    continue;
                out.data[i] = pf_add(out.data[i], z);
                moduli[i] += sqrtf(pf_norm(z));
            }
    }
    for (int64_t i = 0; bin > 1 && i < pf_image_size(&out); i++) {
        int64_t pixels = PF_MIN(bin, rows - i / out.columns * bin) *
                         PF_MIN(bin, columns - i % out.columns * bin);
        double length = hypotf(out.data[i].re, out.data[i].im) * (double)pixels;
        out.data[i] = pf_scale(length > 0 ? (float)(moduli[i] / length) : 0, out.data[i]);
    }
    return out;
}
