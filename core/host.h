/* What this process may use of its machine. */
#pragma once

#include "core/comm.h"

/* The memory that can still be had, within the limits of the process's control groups. `root`
 * stands before /proc and /sys, and is "" but in tests. */
int64_t pf_host_memory(const char *root);

/* Collective: sizes the thread pool from the cores that this rank may run on, and how many other
 * ranks may too. OMP_NUM_THREADS overrides it. */
void pf_share_cores(pf_comm *comm);
