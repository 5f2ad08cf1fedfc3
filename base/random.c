#include "base/random.h"

#include <math.h>

/* The output function of SplitMix64 (Steele, Lea and Flood, 2014). */
static uint64_t scramble(uint64_t key, uint64_t counter) {
    uint64_t z = key + (counter + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

pf_random pf_random_branch(pf_random parent, uint64_t index) {
    return (pf_random){scramble(scramble(~parent.key, 0), index), 0};
}

double pf_uniform(pf_random *random) {
    return ((double)(scramble(random->key, random->counter++) >> 12) + 0.5) * 0x1p-52;
}

double pf_normal(pf_random *random) {
    double radius = sqrt(-2 * log(pf_uniform(random)));
    return radius * cos(2 * M_PI * pf_uniform(random));
}

double pf_log_factorial(double n) {
    int sign;
    return lgamma_r(n + 1, &sign);
}

static double poisson_by_inversion(pf_random *random, double mean) {
    double left = pf_uniform(random), probability = exp(-mean);
    int count = 0;
    while (left > probability && probability > 0) {
        left -= probability;
        probability *= mean / ++count;
    }
    return count;
}

/* Transformed rejection (Hörmann, 1993); holds for means of 10 and more. */
static double poisson_by_rejection(pf_random *random, double mean) {
    double b = 0.931 + 2.53 * sqrt(mean), a = -0.059 + 0.02483 * b;
    for (;;) {
        double u = pf_uniform(random) - 0.5, v = pf_uniform(random), rim = 0.5 - fabs(u);
        double count = floor((2 * a / rim + b) * u + mean + 0.43);
        if (rim >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2))
            return count;
        double hat = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (rim * rim) + b);
        if (count >= 0 && log(hat) <= count * log(mean) - mean - pf_log_factorial(count))
            return count;
    }
}

double pf_poisson(pf_random *random, double mean) {
    if (!(mean < 1e12)) /* the noise is near the rounding of a float, and the test above fails */
        return mean + sqrt(mean) * pf_normal(random);
    return mean < 10 ? poisson_by_inversion(random, mean) : poisson_by_rejection(random, mean);
}
