/* Messages and the progress line, on stderr. */
#pragma once

#include "ptyforge.h"

#include <stdbool.h>

typedef struct {
    bool is_terminal, line_is_open;
    bool is_midway;      /* The last iteration did not end its engine. */
    double shown_at;     /* When the line was last shown, in seconds of iterating. */
    double began_at;     /* When the rate began to be measured, in the same seconds. */
    int64_t began_after; /* The engine's iterations at that time. */
    double last_seconds;
} console;

void console_attach(console *screen, ptyforge *job);

/* Ends the progress line, if one is showing. */
void console_end_line(console *screen);
