/* Position refinement, which may follow an iteration of any engine. */
#pragma once

#include "engines/engine.h"

void pf_require_refinement(const pf_engine_config *config, pf_requirements *requirements);

/* Whether the engine's refinement is due in any iteration, and can move a frame of that problem. */
bool pf_refinement_acts(const pf_engine_config *config, const pf_problem *problem);

/* Says so if the engine's refinement could not move anything. */
void pf_start_refinement(const pf_engine *engine);

/* Collective: refines the positions if that is due, and returns whether it was. */
bool pf_refine_positions(const pf_engine *engine);

/* Whether the frames will move along their gradients after this iteration. An engine that compares
 * amplitudes can then take its gradients `by_positions`, which saves a pass over the frames. */
bool pf_wants_position_gradient(const pf_engine *engine);

/* ML moves the frames together with its other unknowns, and so needs no further gradient. It takes
 * their slopes from the gradient that ends the iteration before, and takes the moves back if the
 * cost rises. The last two calls are collective. */
bool pf_will_want_position_gradient(const pf_engine *engine);
void pf_step_positions(const pf_engine *engine);
void pf_take_back_position_steps(const pf_engine *engine);

/* Collective: whether the scale, rotation or shear of a scan changes faster than `stop_speed`. */
bool pf_scan_is_moving(const pf_engine *engine);
