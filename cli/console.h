/* Messages and the progress line, on stderr. */
#pragma once

#include "ptyforge.h"

#include <stdbool.h>

typedef struct {
    bool is_terminal, line_is_open;
    double shown_at;     /* seconds of iterating */
    double began_at;     /* likewise, when the rate began to be counted */
    int64_t began_after; /* iterations of the engine */
    double last_seconds;
} console;

void console_attach(console *screen, ptyforge *job);

/* Ends the progress line, if one is showing. */
void console_settle(console *screen);
