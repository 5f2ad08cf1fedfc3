/* Looks in the residual for what the model lacks. */
#pragma once

#include "core/model/experiment.h"
#include "engines/verdict.h"
#include "params/recipe.h"

typedef struct {
    bool supported;       /* by the data of some scan */
    double share;         /* of that scan's misfit that one step would remove */
    double parameters;    /* that it would add, over all scans */
    const char *evidence; /* a phrase for the log; NULL if it was not looked for */
} pf_finding;

typedef struct {
    pf_finding of[PF_AMENDMENTS];
    bool suggests_modes;  /* more than a background, with which they are easily confused */
    pf_value *bad_pixels; /* a list, as an engine's `mask_pixels` takes it */
} pf_diagnosis;

/* Collective: adds what one problem shows. `wanted` has a bit for each amendment to look for. The
 * fits must have just been measured. It changes nothing that the engine goes on from. */
void pf_diagnose(const pf_engine *engine, const pf_fit *fits, unsigned wanted, pf_pool *pool,
                 pf_diagnosis *diagnosis);
