/* The choice between the two ways to have frames between the pixels: interpolating the object, and
 * shifting the probe. docs/positions.md states the rule. */
#pragma once

#include "core/model/problem.h"

/* The most probe modes that a model may come to have in a table; 0 if it will never have one. */
int pf_table_modes_for(const pf_forward *model);

/* Collective, as an engine starts: makes the choice for all of a problem's scans, and logs it.
 * `obstacle` is the engine's reason not to shift probes, or NULL. */
void pf_choose_what_shifts(pf_problem *problem, const char *obstacle);

/* Goes over to a choice that was made before. It fails if the memory plan has no room for that. */
void pf_set_what_shifts(pf_problem *problem, bool shifts_probes);
