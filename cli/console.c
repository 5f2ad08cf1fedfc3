#include "cli/console.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

/* Between two showings: a terminal's line is redrawn, while a log file gains one. */
#define REDRAW_SECONDS 0.1
#define LOG_SECONDS 5.0

void console_end_line(console *screen) {
    if (screen->line_is_open)
        fputc('\n', stderr);
    screen->line_is_open = false;
}

static void print_line(int level, const char *line, void *user) {
    console_end_line(user);
    fprintf(stderr, "%s%s\n", level == PTYFORGE_WARNING ? "warning: " : "", line);
}

static int print_progress(const ptyforge_progress *progress, void *user) {
    console *screen = user;
    bool first = progress->iteration == 1, last = progress->iteration == progress->engine_length;
    /* A live scan's engine starts over whenever frames join, and the clock does at the scan's end.
     */
    bool is_news = first && !screen->is_midway;
    if (progress->seconds < screen->last_seconds) {
        screen->last_seconds = screen->shown_at = 0;
        is_news = true;
    }
    screen->is_midway = !last;
    bool resumed = screen->last_seconds == 0 && progress->iterations > 1;
    if (first || resumed) { /* the rate is of this engine, in this process */
        screen->began_at = resumed ? progress->seconds : screen->last_seconds;
        screen->began_after = resumed ? progress->iteration : 0;
    }
    screen->last_seconds = progress->seconds;
    double pause = screen->is_terminal ? REDRAW_SECONDS : LOG_SECONDS;
    if (progress->quiet || resumed ||
        !(is_news || last || progress->seconds - screen->shown_at >= pause))
        return 0;
    screen->shown_at = progress->seconds;

    double rate = (double)(progress->iteration - screen->began_after) /
                  (progress->seconds - screen->began_at);
    long left = lround((double)(progress->length - progress->iterations) / rate);
    char error[32] = "-"; /* ML has only the second of the three */
    if (!isnan(progress->errors[0]))
        snprintf(error, sizeof error, "%.5g", progress->errors[progress->errors[0] == 0]);
    fprintf(stderr, "%s%s %lld/%lld  error %s  %.*f it/s  %ld:%02ld:%02ld left%s",
            screen->is_terminal ? "\r" : "", progress->engine, (long long)progress->iteration,
            (long long)progress->engine_length, error, rate < 10 ? 2 : 0, rate, left / 3600,
            left / 60 % 60, left % 60, screen->is_terminal ? "\033[K" : "\n");
    screen->line_is_open = screen->is_terminal;
    if (last)
        console_end_line(screen);
    return 0;
}

void console_attach(console *screen, ptyforge *job) {
    *screen = (console){.is_terminal = isatty(STDERR_FILENO)};
    ptyforge_set_log(job, print_line, screen);
    ptyforge_set_progress(job, print_progress, screen);
}
