/* Lets the new frames of a live scan join without loading the job again. */
#pragma once

#include "api/job.h"

/* Whether the job is loaded with room for more frames. */
static inline bool pf_has_room(const ptyforge *job) {
    return job->loaded && job->experiment->datasets->spare_frames > 0;
}

/* Returns whether they have joined. If they cannot in this way, the job is as it was. */
bool pf_join_in_place(ptyforge *job);
