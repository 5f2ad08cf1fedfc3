/* With a free scale for each frame, the object can be multiplied by exp(a·r) and the probe divided
 * by it. That only changes the scales, by a factor that follows the frames' positions. So the data
 * cannot tell a slope in the object's modulus from a slope in the flux, and a fit drifts between
 * the two. The flux has no reason to follow the position, so the fit without that is the likeliest.
 */
#pragma once

#include "core/model/cost.h"

/* Collective: the engines' key `remove_flux_trend`. The likelihood must be floating, and compare
 * amplitudes. It leaves alone what is shared, thick or varying, and a scan along a line. */
void pf_remove_flux_trend(pf_problem *problem, const pf_likelihood *likelihood);
