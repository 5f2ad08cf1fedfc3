/* Adds frames to a loaded scan in place: only the new ones are read, and the unknowns stay on the
 * device. The scan must have been loaded with spare room, on a grid that holds its whole outline.
 */
#pragma once

#include "core/model/experiment.h"

/* `source` has the frames of the experiment's one scan, and others. Of those, it takes the ones for
 * whose input index `is_new` holds. They go to a grid that has not changed, so the positions must
 * have been turned and mirrored as before. What it allocates in the source's pool must last until
 * the next such call. The new frames wait in `stage` if they fit its bytes, which is best pinned.
 *
 * It returns false, and changes nothing, if they do not fit the room, the grid or the counts' type.
 * Otherwise, the running engine must be started again. */
bool pf_grow_in_place(pf_experiment *experiment, pf_source *source, const bool *is_new, char *stage,
                      int64_t stage_bytes);
