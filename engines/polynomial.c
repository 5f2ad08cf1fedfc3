#include "engines/polynomial.h"

#include <math.h>

static double evaluate(const double *coefficients, int degree, double x) {
    double value = 0;
    for (int i = degree; i >= 0; i--)
        value = value * x + coefficients[i];
    return value;
}

static double bisect(const double *coefficients, int degree, double negative, double positive) {
    for (;;) {
        double middle = negative / 2 + positive / 2;
        if (middle == negative || middle == positive)
            return middle;
        *(evaluate(coefficients, degree, middle) < 0 ? &negative : &positive) = middle;
    }
}

/* The points where the polynomial's derivative changes sign, in ascending order. Between two of the
 * derivative's own turning points there is at most one. */
static int turning_points(const double *coefficients, int degree, double *points) {
    if (degree < 2)
        return 0;
    double slope[PF_HIGHEST_DEGREE] = {0}, fences[PF_HIGHEST_DEGREE + 1], bound = 0;
    for (int i = 1; i <= degree; i++)
        slope[i - 1] = i * coefficients[i];
    for (int i = 0; i < degree - 1; i++) /* Fujiwara's bound on the roots */
        bound = fmax(bound, 2 * pow(fabs(slope[i] / slope[degree - 1]), 1.0 / (degree - 1 - i)));
    int inner = turning_points(slope, degree - 1, fences + 1), count = 0;
    fences[0] = -bound - 1;
    fences[inner + 1] = bound + 1;
    for (int i = 0; i <= inner && isfinite(bound); i++) {
        int left = evaluate(slope, degree - 1, fences[i]) < 0;
        int right = evaluate(slope, degree - 1, fences[i + 1]) < 0;
        if (left != right)
            points[count++] = bisect(slope, degree - 1, fences[i + right], fences[i + left]);
    }
    return count;
}

double pf_lowest_stationary_point(const double *coefficients, int degree) {
    while (degree > 0 && coefficients[degree] == 0)
        degree--;
    for (int i = 0; i <= degree; i++)
        if (!isfinite(coefficients[i]))
            return NAN;
    double points[PF_HIGHEST_DEGREE], best = NAN, lowest = INFINITY;
    for (int i = turning_points(coefficients, degree, points) - 1; i >= 0; i--) {
        double value = evaluate(coefficients, degree, points[i]);
        if (value < lowest) {
            lowest = value;
            best = points[i];
        }
    }
    return best;
}
