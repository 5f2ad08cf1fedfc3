/* Runs a job's engines on a few made-up frames before its scan begins. CUDA loads each kernel when
 * it is first launched, and the first frames should not wait for that. */
#pragma once

#include "api/job.h"

/* The frames' side for that rehearsal, counted from 0; or 0 if there are no more. Unless the config
 * gives the side, the commonest take turns. */
int pf_side_to_rehearse(const pf_config *config, int turn);

/* For a validated job, which stays as it is. Returns whether the engines ran. */
bool pf_rehearse(ptyforge *job, int side);
