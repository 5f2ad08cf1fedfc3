#include "core/model/probe_basis.h"

#include <string.h>

enum { JACOBI_SWEEPS = 8 };

static pf_complex *plane_at(const pf_image *planes, int plane) {
    return pf_plane_of(planes, plane).data;
}

/* Short runs are summed in single precision, which vectorizes well. */
static double inner_product(const pf_image *shape, const pf_complex *a, const pf_complex *b) {
    enum { RUN = 256 };
    const float *of_a = &a->re, *of_b = &b->re;
    int64_t count = 2 * shape->rows * shape->columns;
    double total = 0;
    for (int64_t first = 0; first < count; first += RUN) {
        int64_t end = PF_MIN(first + RUN, count);
        float sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
        for (int64_t i = first; i < end; i++)
            sum += of_a[i] * of_b[i];
        total += sum;
    }
    return total;
}

double pf_plane_power(const pf_image *planes, int plane) {
    return inner_product(planes, plane_at(planes, plane), plane_at(planes, plane));
}

void pf_project_out(pf_complex *field, const pf_image *basis, int first, int end,
                    double parts[PF_MAX_BASIS_PLANES]) {
    for (int k = first; k < end; k++) {
        const pf_complex *plane = plane_at(basis, k);
        double power = pf_plane_power(basis, k);
        parts[k] = power > 0 ? inner_product(basis, plane, field) / power : 0;
        for (int64_t i = 0; i < basis->rows * basis->columns; i++)
            field[i] = pf_mix(1, field[i], (float)-parts[k], plane[i]);
    }
}

/* Gram and Schmidt's method. Column k of the result has the old plane k in terms of the new ones.
 */
static pf_basis_matrix orthogonalize(pf_image *basis, int first) {
    pf_basis_matrix change = {{{1}}};
    double wanted_power = pf_plane_power(basis, 0);
    for (int k = 1; k < basis->planes; k++) {
        double parts[PF_MAX_BASIS_PLANES] = {0};
        pf_complex *plane = plane_at(basis, k);
        pf_project_out(plane, basis, first, k, parts);
        parts[k] = sqrt(pf_plane_power(basis, k) / wanted_power);
        for (int64_t i = 0; parts[k] > 0 && i < basis->rows * basis->columns; i++)
            plane[i] = pf_scale((float)(1 / parts[k]), plane[i]);
        for (int l = 0; l <= k; l++)
            change.of[l][k] = parts[l];
    }
    return change;
}

/* Row k and row l become c·k + s·l and c·l − s·k. */
static void rotate_rows(pf_basis_matrix *matrix, int k, int l, double c, double s) {
    for (int i = 0; i < PF_MAX_BASIS_PLANES; i++) {
        double a = matrix->of[k][i], b = matrix->of[l][i];
        matrix->of[k][i] = c * a + s * b;
        matrix->of[l][i] = c * b - s * a;
    }
}

/* Σ_j over the frames of the new weights k and l. */
static double new_moment(const pf_basis_matrix *change, const pf_basis_matrix *moments, int planes,
                         int k, int l) {
    double sum = 0;
    for (int m = 0; m < planes; m++)
        for (int n = 0; n < planes; n++)
            sum += change->of[k][m] * moments->of[m][n] * change->of[l][n];
    return sum;
}

/* Jacobi's rotations, which make the eigenprobes' new weights uncorrelated, the largest first.
 * Returns their product, by which the planes must be mixed too. */
static pf_basis_matrix decorrelate(pf_basis_matrix *change, const pf_basis_matrix *moments,
                                   int planes) {
    pf_basis_matrix rotation = {0};
    for (int k = 0; k < planes; k++)
        rotation.of[k][k] = 1;
    for (int sweep = 0; sweep < JACOBI_SWEEPS; sweep++)
        for (int k = 1; k < planes; k++)
            for (int l = k + 1; l < planes; l++) {
                double excess = new_moment(change, moments, planes, k, k) -
                                new_moment(change, moments, planes, l, l);
                double angle = atan2(2 * new_moment(change, moments, planes, k, l), excess) / 2;
                rotate_rows(change, k, l, cos(angle), sin(angle));
                rotate_rows(&rotation, k, l, cos(angle), sin(angle));
            }
    return rotation;
}

static void mix_planes(pf_image *basis, const pf_basis_matrix *rotation) {
    enum { RUN = 64 }; /* pixels that are mixed together */
    int64_t area = basis->rows * basis->columns;
    for (int64_t first = 0; first < area; first += RUN) {
        int64_t count = PF_MIN(RUN, area - first);
        pf_complex old[PF_MAX_BASIS_PLANES][RUN];
        for (int k = 1; k < basis->planes; k++)
            memcpy(old[k], plane_at(basis, k) + first, (size_t)count * sizeof **old);
        for (int k = 1; k < basis->planes; k++) {
            pf_complex *mixed = memset(plane_at(basis, k) + first, 0, (size_t)count * sizeof **old);
            for (int l = 1; l < basis->planes; l++)
                for (int64_t i = 0; i < count; i++)
                    mixed[i] = pf_mix(1, mixed[i], (float)rotation->of[k][l], old[l][i]);
        }
    }
}

pf_basis_matrix pf_find_principal_components(pf_image *basis, int first,
                                             const pf_basis_matrix *moments) {
    pf_basis_matrix change = orthogonalize(basis, first);
    pf_basis_matrix rotation = decorrelate(&change, moments, (int)basis->planes);
    mix_planes(basis, &rotation);
    return change;
}
