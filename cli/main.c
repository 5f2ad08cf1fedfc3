/* The ptyforge program. Reports go to stdout, and everything else to stderr. */
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/signals.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ptyforge_format format_of(const arguments *given) {
    return given->given & OPTION_SCHEMA     ? PTYFORGE_SCHEMA
           : given->given & OPTION_MARKDOWN ? PTYFORGE_MARKDOWN
           : given->given & OPTION_JSON     ? PTYFORGE_JSON
                                            : PTYFORGE_TEXT;
}

static ptyforge_status run(ptyforge *job, const arguments *given) {
    ptyforge_status status = given->output ? ptyforge_set_output(job, given->output) : PTYFORGE_OK;
    return status ? status : ptyforge_run(job);
}

static ptyforge_status batch(ptyforge *job, const arguments *given) {
    return ptyforge_batch(job, given->operands, given->operand_count, format_of(given));
}

static ptyforge_status check(ptyforge *job, const arguments *given) {
    return ptyforge_check(job, format_of(given));
}

static ptyforge_status plot(ptyforge *job, const arguments *given) {
    char beside[PATH_MAX];
    const char *result = given->operands[0], *ending = strrchr(result, '.');
    size_t stem =
        ending && strcmp(ending, ".ptyr") == 0 ? (size_t)(ending - result) : strlen(result);
    snprintf(beside, sizeof beside, "%.*s.png", (int)stem, result);
    return ptyforge_plot(job, result, given->output ? given->output : beside);
}

static ptyforge_status init(ptyforge *job, const arguments *given) {
    return ptyforge_init(job, given->operands[0], given->output);
}

static ptyforge_status orient(ptyforge *job, const arguments *given) {
    return ptyforge_orient(job, given->output, format_of(given));
}

static ptyforge_status frc(ptyforge *job, const arguments *given) {
    return ptyforge_frc(job, given->output, format_of(given));
}

static ptyforge_status prepare(ptyforge *job, const arguments *given) {
    return ptyforge_prepare(job, given->output);
}

static ptyforge_status export(ptyforge *job, const arguments *given) {
    return ptyforge_export(job, given->operands[0], given->output);
}

static ptyforge_status params(ptyforge *job, const arguments *given) {
    return ptyforge_params(job, given->operands[0], format_of(given));
}

static ptyforge_status devices(ptyforge *job, const arguments *given) {
    return ptyforge_devices(job, format_of(given));
}

typedef struct {
    const char *name, *operands, *help;
    int least, most; /* operands */
    unsigned options;
    bool reads_config, reports_unasked;
    ptyforge_status (*act)(ptyforge *job, const arguments *given);
    bool needs_output;
} command;

enum { JOB_OPTIONS = OPTION_SET | OPTION_DEVICE | OPTION_JSON };

static const command commands[] = {
    {"init", "DATAFILE", "write a config from what the file says", 1, 1,
     OPTION_SET | OPTION_DEVICE | OPTION_OUTPUT, false, false, init, true},
    {"run", "CONFIG", "reconstruct; the same under mpirun", 1, 1,
     JOB_OPTIONS | OPTION_OUTPUT | OPTION_RESUME, true, false, run},
    {"batch", "CONFIG...", "run independent jobs, dealt to the ranks as they fall free", 1, INT_MAX,
     JOB_OPTIONS | OPTION_RESUME, false, true, batch},
    {"check", "CONFIG", "validate, describe the scan and plan the memory; needs no GPU", 1, 1,
     JOB_OPTIONS, true, true, check},
    {"prepare", "CONFIG", "write the frames as the engines get them, as a .ptyd file", 1, 1,
     OPTION_SET | OPTION_DEVICE | OPTION_OUTPUT, true, false, prepare, true},
    {"orient", "CONFIG", "rank the detector's orientations; write the config with the best", 1, 1,
     JOB_OPTIONS | OPTION_OUTPUT, true, true, orient, true},
    {"frc", "CONFIG", "find the resolution from two halves of the frames, and plot it", 1, 1,
     JOB_OPTIONS | OPTION_OUTPUT, true, true, frc},
    {"export", "RESULT.ptyr", "write a result as TIFF or CXI", 1, 1, OPTION_OUTPUT, false, false,
     export, true},
    {"plot", "RESULT.ptyr", "draw a result as a PNG", 1, 1, OPTION_OUTPUT, false, false, plot},
    {"params", "[KEY]", "explain the keys of a config", 0, 1,
     OPTION_JSON | OPTION_SCHEMA | OPTION_MARKDOWN, false, true, params},
    {"devices", "", "list the GPUs, and why any is unusable", 0, 0, OPTION_JSON, false, true,
     devices},
    {0},
};

static void print_commands(FILE *out) {
    fputs("usage: ptyforge COMMAND [OPTIONS]\n\n", out);
    for (const command *at = commands; at->name; at++)
        fprintf(out, "  %-8s %-12s %s\n", at->name, at->operands, at->help);
    fputs("\n`ptyforge COMMAND --help` lists a command's options, `ptyforge --version` the "
          "version.\n",
          out);
}

static ptyforge_status apply_settings(ptyforge *job, const arguments *given) {
    ptyforge_status status = ptyforge_set_resume(job, (given->given & OPTION_RESUME) != 0);
    for (int i = 0; i < given->setting_count && !status; i++) {
        const char *setting = given->settings[i];
        size_t length = strcspn(setting, "=");
        char *key = strndup(setting, length);
        status = ptyforge_set(job, key, setting + length + 1);
        free(key);
    }
    return given->device && !status ? ptyforge_set(job, "device.type", given->device) : status;
}

static int execute(const command *chosen, const arguments *given, const void *world) {
    ptyforge *job = chosen->reads_config ? ptyforge_create_from_file(given->operands[0])
                                         : ptyforge_create(NULL);
    /* A setting is not collective, so the other ranks would not hear of this one's failure. */
    ptyforge_status status = job ? apply_settings(job, given) : PTYFORGE_NO_RESOURCE;
    if (status) { /* without finishing MPI, so that the launcher ends the other ranks */
        fprintf(stderr, "error: %s\n", ptyforge_last_error(job));
        _Exit((int)status);
    }
    console screen;
    console_attach(&screen, job);
    status = ptyforge_set_communicator(job, world);
    signals_stop(job);
    status = status ? status : chosen->act(job, given);
    signals_stop(NULL);
    console_settle(&screen);
    if (chosen->reports_unasked || (given->given & OPTION_JSON))
        fputs(ptyforge_report(job), stdout);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("error: cannot write the report");
        status = PTYFORGE_NO_RESOURCE;
    } else if (status && ptyforge_mpi_rank() == 0) {
        fprintf(stderr, "%s%s\n",
                status == PTYFORGE_CANCELLED ? "" : "error: ", ptyforge_last_error(job));
    }
    ptyforge_destroy(job);
    if (status == PTYFORGE_CANCELLED) /* a rank without a signal leaves the status to one with */
        return caught_signal() ? 128 + caught_signal() : 0;
    return (int)status;
}

static int use_command(const command *chosen, char **words, int count, const void *world) {
    arguments given;
    char fault[256];
    bool speaks = ptyforge_mpi_rank() == 0;
    bool parsed = parse_arguments(words, count, chosen->options, &given, fault, sizeof fault);
    int status = PTYFORGE_BAD_CONFIG;
    if (parsed && (given.given & OPTION_HELP)) {
        printf("usage: ptyforge %s %s [OPTIONS]\n\n%s\n\n", chosen->name, chosen->operands,
               chosen->help);
        print_options(chosen->options);
        status = PTYFORGE_OK;
    } else {
        const char *wrong = !parsed                                 ? fault
                            : given.operand_count < chosen->least   ? "too few arguments"
                            : given.operand_count > chosen->most    ? "too many arguments"
                            : chosen->needs_output && !given.output ? "-o FILE is needed"
                                                                    : NULL;
        if (!wrong)
            status = execute(chosen, &given, world);
        else if (speaks)
            fprintf(stderr, "error: %s\nusage: ptyforge %s %s [OPTIONS]; --help lists them\n",
                    wrong, chosen->name, chosen->operands);
    }
    free_arguments(&given);
    return status;
}

int main(int count, char **words) {
    const char *first = count > 1 ? words[1] : "";
    if (!strcmp(first, "--version"))
        return printf("ptyforge %s\n", ptyforge_version()) < 0;
    if (!strcmp(first, "--help") || !strcmp(first, "-h") || !strcmp(first, "help")) {
        print_commands(stdout);
        return PTYFORGE_OK;
    }
    const command *chosen = commands;
    while (chosen->name && strcmp(chosen->name, first) != 0)
        chosen++;
    if (!chosen->name) {
        if (count > 1)
            fprintf(stderr, "error: \"%s\" is not a command\n", first);
        print_commands(stderr);
        return PTYFORGE_BAD_CONFIG;
    }
    signal(SIGXFSZ, SIG_IGN); /* a write past `ulimit -f` then fails like any other */
    if (chosen->options & OPTION_RESUME)
        catch_signals();
    int status = use_command(chosen, words + 2, count - 2, ptyforge_mpi_start());
    ptyforge_mpi_stop();
    return status;
}
