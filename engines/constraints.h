/* What is known of the probe beforehand. */
#pragma once

#include "engines/engine.h"

/* Applies the Fourier support, then the real one, to the probe or to its gradient. */
void pf_apply_probe_support(const pf_engine *engine, pf_field field);

/* Collective: mixes the probe's modes into orthogonal ones, the strongest first. */
void pf_orthogonalize_probe(pf_scan *scan);

/* Shifts probe, object and exit waves if the probe's centre of mass is too far off. It overwrites
 * the sums of both unknowns. */
void pf_center_probe(const pf_engine *engine);
