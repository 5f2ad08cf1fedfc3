/* How rough and how bright an object is where it has been scanned. */
#pragma once

#include "core/model/problem.h"

typedef struct {
    double differences;     /* the mean of |O − a neighbouring pixel's O|² */
    double far_differences; /* the same for the pixel after that */
    double intensity;       /* the mean of |O|² */
} pf_roughness;

/* Collective. It looks at the middle of the owner's scan, which a round scan covers too. */
pf_roughness pf_measure_roughness(const pf_unknown *object);

/* Collective: the engines' key `normalize_object`. */
void pf_normalize_object(pf_problem *problem);
