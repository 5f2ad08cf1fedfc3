/* Deals the frames to the entries of a table of shifted probes; see kernels/probe_table.h. */
#pragma once

#include "core/model/problem.h"

/* The bytes of the array behind a pf_shifted_frames with room for so many frames. */
int64_t pf_shifted_frames_bytes(int64_t frames);
pf_shifted_frames pf_shifted_frames_in(void *array, int64_t frames);

/* Puts the frames at those offsets. */
void pf_place_shifted_frames(pf_forward *model, const pf_offset *offsets);

/* The model's view with its table, and with the corners where the frames have moved to. */
pf_model pf_view_with_table(const pf_forward *model);
