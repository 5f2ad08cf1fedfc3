/* Counter-based random numbers. A stream is named by what it is for, so what it yields does not
 * depend on threads, ranks or the order of work. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t key, counter;
} pf_random;

/* The stream for item `index` of `parent`; `(pf_random){seed}` is the root. */
pf_random pf_random_branch(pf_random parent, uint64_t index);

double pf_uniform(pf_random *random); /* in (0, 1) */
double pf_normal(pf_random *random);
double pf_poisson(pf_random *random, double mean);

/* ln(n!), for any n >= 0. Thread-safe, unlike lgamma(). */
double pf_log_factorial(double n);
