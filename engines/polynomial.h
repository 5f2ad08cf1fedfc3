#pragma once

enum { PF_HIGHEST_DEGREE = 8 };

/* The real stationary point at which Σ coefficients[i] x^i is lowest; NaN if there is none. */
double pf_lowest_stationary_point(const double *coefficients, int degree);
