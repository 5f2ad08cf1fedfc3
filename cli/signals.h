/* SIGTERM, SIGINT and SIGUSR1 stop a job in good order. A second SIGINT ends the process at once.
 */
#pragma once

#include "ptyforge.h"

void catch_signals(void);

/* The job to stop, or NULL. A signal that came before it stops it too. */
void signals_stop(ptyforge *job);

/* The first that came, or 0. */
int caught_signal(void);
