// The DFT of a few points in one thread's registers, and the twiddle factors between two such
// stages. All indices and factors within a stage compile to constants.
#pragma once

#include "kernels/cuda/launch.cuh"

enum Direction { FORWARD = -1, INVERSE = 1 };

// For R a power of two up to 16, by radix-2 recursion.
template <int R, Direction Sign>
PF_DEVICE void radix_2_fft(pf_complex (&points)[R]) {
    if constexpr (R > 1) {
        constexpr float COSINES[] = {1, 0.92387953251f, 0.70710678119f, 0.38268343237f, 0};
        pf_complex even[R / 2], odd[R / 2];
#pragma unroll
        for (int i = 0; i < R / 2; i++) {
            even[i] = points[2 * i];
            odd[i] = points[2 * i + 1];
        }
        radix_2_fft<R / 2, Sign>(even);
        radix_2_fft<R / 2, Sign>(odd);
#pragma unroll
        for (int i = 0; i < R / 2; i++) {
            int sixteenths = i * 16 / R;
            pf_complex z = sixteenths < 4 ? odd[i] : pf_make(-Sign * odd[i].im, Sign * odd[i].re);
            if (sixteenths % 4 == 0) {
                points[i] = pf_add(even[i], z);
                points[i + R / 2] = pf_sub(even[i], z);
            } else { // as cos (1 + i tan), the twiddle takes six fused operations for the pair
                float cosine = COSINES[sixteenths % 4];
                float tangent = Sign * COSINES[4 - sixteenths % 4] / cosine;
                z = pf_make(fmaf(-tangent, z.im, z.re), fmaf(tangent, z.re, z.im));
                points[i] = pf_mix(cosine, z, 1, even[i]);
                points[i + R / 2] = pf_mix(-cosine, z, 1, even[i]);
            }
        }
    }
}

// The cosines and sines of 2π n / R. The library's functions are not constexpr, so these are
// Taylor's series.
template <int R>
struct UnitCircle {
    float cosines[R] = {}, sines[R] = {};

    constexpr __host__ __device__ UnitCircle() {
        for (int n = 0; n < R; n++) {
            double term = 1, sums[4] = {};
            for (int power = 0; power < 48; term *= 2 * M_PI * n / R / ++power)
                sums[power % 4] += term;
            cosines[n] = static_cast<float>(sums[0] - sums[2]);
            sines[n] = static_cast<float>(sums[1] - sums[3]);
        }
    }
};

// For odd R, by the definition. The points n and R − n share a cosine and a sine, and so do the
// results k and R − k.
template <int R, Direction Sign>
PF_DEVICE void odd_dft(pf_complex (&points)[R]) {
    constexpr UnitCircle<R> CIRCLE;
    pf_complex first = points[0], sums[R / 2 + 1], differences[R / 2 + 1];
#pragma unroll
    for (int n = 1; n <= R / 2; n++) {
        sums[n] = pf_add(points[n], points[R - n]);
        differences[n] = pf_sub(points[n], points[R - n]);
        points[0] = pf_add(points[0], sums[n]);
    }
#pragma unroll
    for (int k = 1; k <= R / 2; k++) {
        pf_complex even = first, odd = pf_scale(Sign * CIRCLE.sines[k], differences[1]);
#pragma unroll
        for (int n = 1; n <= R / 2; n++) {
            even = pf_mix(CIRCLE.cosines[n * k % R], sums[n], 1, even);
            if (n > 1)
                odd = pf_mix(Sign * CIRCLE.sines[n * k % R], differences[n], 1, odd);
        }
        points[k] = pf_make(even.re - odd.im, even.im + odd.re);
        points[R - k] = pf_make(even.re + odd.im, even.im - odd.re);
    }
}

template <int R, Direction Sign>
PF_DEVICE void small_fft(pf_complex (&points)[R]);

// For R = A B with coprime A and B. Good's and Thomas's indexing makes that a DFT of A × B points
// in two dimensions, which needs no twiddle factors.
template <int A, int B, Direction Sign>
PF_DEVICE void prime_factor_fft(pf_complex (&points)[A * B]) {
    pf_complex grid[A][B];
#pragma unroll
    for (int b = 0; b < B; b++) {
        pf_complex column[A];
#pragma unroll
        for (int a = 0; a < A; a++)
            column[a] = points[(a * B + b * A) % (A * B)];
        small_fft<A, Sign>(column);
#pragma unroll
        for (int a = 0; a < A; a++)
            grid[a][b] = column[a];
    }
#pragma unroll
    for (int a = 0; a < A; a++)
        small_fft<B, Sign>(grid[a]);
#pragma unroll
    for (int k = 0; k < A * B; k++)
        points[k] = grid[k % A][k % B];
}

template <int R, Direction Sign>
PF_DEVICE void small_fft(pf_complex (&points)[R]) {
    constexpr int TWOS = R & -R;
    if constexpr (TWOS == R)
        radix_2_fft<R, Sign>(points);
    else if constexpr (TWOS > 1)
        prime_factor_fft<TWOS, R / TWOS, Sign>(points);
    else if constexpr (R == 15)
        prime_factor_fft<3, 5, Sign>(points);
    else
        odd_dft<R, Sign>(points);
}

// Multiplies point r by roots[r step]. Only the powers of two are looked up; a product of at most
// four of them rounds little worse than the table does.
template <int R, Direction Sign>
PF_DEVICE void twiddle(pf_complex (&points)[R], const pf_complex *roots, int step) {
    pf_complex factors[R];
#pragma unroll
    for (int r = 1; r < R; r++) {
        int lowest = r & -r;
        factors[r] =
            r == lowest ? pf_fetch(roots + r * step) : pf_mul(factors[r - lowest], factors[lowest]);
        points[r] =
            Sign == FORWARD ? pf_mul(factors[r], points[r]) : pf_conj_mul(factors[r], points[r]);
    }
}
