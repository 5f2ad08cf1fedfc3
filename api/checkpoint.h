/* A checkpoint is a .ptyr file of the present estimate, followed by the run's whole state. */
#pragma once

#include "api/job.h"

/* Collective. The one before stays whole until the new one is. */
bool pf_write_checkpoint(ptyforge *job, const char *path);
void pf_remove_checkpoint(ptyforge *job);

/* Collective: whether the disk has room for one. */
bool pf_checkpoint_fits(ptyforge *job, const char *path);

/* Collective, and before any data is read. Returns the checkpoint to resume from, if that was asked
 * for and there is one; one of other settings is refused. */
const char *pf_find_checkpoint(ptyforge *job);

/* Collective: takes a job that has just been loaded to where the checkpoint was. */
void pf_resume(ptyforge *job, const char *path);

/* The result of a validated job, if that is finished, of these settings and newer than its inputs.
 */
const char *pf_finished_result(ptyforge *job, pf_pool *pool);
