/* The parameter table: the top level, `io` and `device`. */
#include "params/rows.h"

// clang-format off
#define IN pf_autosave_config
static const pf_key autosave_keys[] = {
    KEY("active", BOOL, active, DEFAULT(true), HELP("Write checkpoints while engines run.")),
    KEY("seconds", REAL, seconds, UNIT(s), DEFAULT(60), AT_LEAST(0), .flags = PF_KEY_OURS,
        HELP("The least time between them. It is longer if they would take over 4 % of the run.")),
    KEY("interval", INTEGER, interval, AT_LEAST(-1),
        HELP("Also dump object and probe before every so many iterations of an engine. If 0 or "
             "less, autosave is off.")),
    KEY("rfile", TEXT, rfile,
        HELP("Where dumps go, as a template like `io.rfile`; without an interval, they then go by the "
             "clock. If null, `dumps/%(run)s/%(run)s_%(engine)s_%(iterations)04d.ptyr`.")),
    END,
};
#undef IN

#define IN pf_io_config
static const pf_key io_keys[] = {
    KEY("home", TEXT, home, DEFAULT("./"), HELP("The folder that relative output paths start from.")),
    KEY("rfile", TEXT, rfile, DEFAULT("recons/%(run)s/%(run)s_%(engine)s_%(iterations)04d.ptyr"),
        .flags = PF_KEY_NULLABLE,
        HELP("The result, written after each engine; none if null. `%(key)` and a printf conversion "
             "stand for `run`, `engine`, `iteration` (within the engine), `iterations` (over all "
             "engines), `numiter` or `duration`. A result counts the iterations that were asked for.")),
    KEY("rformat", CHOICE, rformat, DEFAULT("minimal"),
        ONE_OF({"minimal", PF_MINIMAL_FORMAT}, {"dls", PF_DLS_FORMAT},
               {"used_params", PF_USED_PARAMS_FORMAT}, NOT_BUILT("fullflat")),
        HELP("The other two also store every default, and `dls` the pixels' coordinates.")),
    KEY("picture", BOOL, picture, DEFAULT(true), .flags = PF_KEY_OURS,
        HELP("Draw the last result as a PNG beside it.")),
    KEY("autosave", TREE, autosave, .keys = autosave_keys, HELP("Saving along the way.")),
    KEY("benchmark", TEXT, benchmark,
        HELP("If `all`, write the seconds that each stage took to `benchmark.json` in `io.home`.")),
    IGNORED("interaction", HELP("there is no interaction server")),
    IGNORED("autoplot", HELP("there is no live plot; see `io.picture`")),
    END,
};
#undef IN

#define IN pf_device_config
static const pf_key device_keys[] = {
    KEY("type", TEXT, type_text, DEFAULT("auto"),
        HELP("`auto`, `cpu`, `cuda` or `cuda:N`. Only `auto` falls back on the CPU.")),
    KEY("memory_limit", BYTES, memory_limit,
        HELP("The most that each rank allocates on its device; K, M, G and T are powers of 1024. "
             "If null, what is free.")),
    KEY("streams", INTEGER, streams, DEFAULT(3), FROM(1, 16),
        HELP("How many blocks may be under way at once when frames are streamed.")),
    KEY("kernels", CHOICE, kernels, DEFAULT("auto"),
        ONE_OF({"auto", PF_AUTO_KERNELS}, {"lines", PF_LINE_KERNELS}, {"cufft", PF_CUFFT_KERNELS}),
        HELP("On a GPU, as a check on the faster kernels: `lines` keeps no whole frame on chip, "
             "and `cufft` uses no fused kernel at all.")),
    END,
};
#undef IN

#define IN pf_recipe_config
static const pf_key recipe_keys[] = {
    KEY("orientation", SWITCH, orientation,
        HELP("Whether `init` and `run DATAFILE` try the other orientations of the frames. If null, "
             "they do so when the file's own fits badly.")),
    KEY("positions", SWITCH, positions,
        HELP("Whether to refine the positions. If this or a later switch is null, the fit decides.")),
    KEY("flux", SWITCH, flux, HELP("Whether to fit each frame's flux.")),
    KEY("background", SWITCH, background, HELP("Whether to fit an incoherent background.")),
    KEY("mask", SWITCH, mask,
        HELP("Whether to look for pixels that fit far worse than their neighbours, and mask them.")),
    KEY("grid_pattern", SWITCH, grid_pattern, HELP("Whether to remove a raster's grid pattern.")),
    KEY("regularization", SWITCH, regularization, HELP("Whether to penalise a rough object.")),
    KEY("probe_modes", INTEGER, probe_modes, FROM(1, MAX_MODES),
        HELP("The probe's modes. If null, up to 4 are added to `num_probe_modes` if they help.")),
    KEY("max_iterations", INTEGER, max_iterations, FROM(2, 1e9),
        HELP("The most iterations, over all engines; 800 if null.")),
    END,
};
#undef IN

const char pf_default_recipe[] =
    "{\"engine00\": {\"name\": \"LSQML\", \"numiter\": 500, \"stop_tolerance\": 0.005}, "
    "\"engine01\": {\"name\": \"ML\", \"numiter\": 300, \"stop_tolerance\": 0.0005, "
    "\"ML_type\": \"auto\", \"wavefield_precond\": true, \"wavefield_damping\": 0.01, "
    "\"coarse_phase\": true, \"probe_update_start\": 0, \"probe_support\": null, "
    "\"orthogonalize_probe\": true}}";

#define IN pf_config
const pf_key pf_root_keys[] = {
    KEY("verbose_level", CHOICE, log_level, DEFAULT("error"),
        ONE_OF({"critical", PF_LOG_ERROR}, {"error", PF_LOG_NOTICE}, {"warn", PF_LOG_NOTICE},
               {"warning", PF_LOG_NOTICE}, {"interactive", PF_LOG_NOTICE}, {"info", PF_LOG_INFO},
               {"citation", PF_LOG_INFO}, {"inspect", PF_LOG_DEBUG}, {"debug", PF_LOG_DEBUG}),
        HELP("`critical` (0) shows errors alone. `error` (1) adds warnings, notices, the device, the "
             "memory plan and progress; `info` (3) the geometry and timings; `debug` (5) the rest.")),
    KEY("verbose_level", INTEGER, verbosity, FROM(0, 5)),
    KEY("run", TEXT, run,
        HELP("The run's name in file templates. If null, the config's file name without its ending.")),
    KEY("frames_per_block", INTEGER, frames_per_block, AT_LEAST(1),
        HELP("Frames that move to and from the device together. If null or `auto`, it is chosen "
             "from the free memory.")),
    {.name = "frames_per_block", .type = PF_KEY_CHOICE, ONE_OF({"auto", 0}),
     .flags = PF_KEY_OURS | PF_KEY_UNSTORED},
    KEY("seed", INTEGER, seed, DEFAULT(0), AT_LEAST(0), .flags = PF_KEY_OURS,
        HELP("Selects the random numbers of starting values and simulated scans.")),
    {.name = "data_type", .type = PF_KEY_CHOICE, DEFAULT("single"), .flags = PF_KEY_UNSTORED,
     ONE_OF({"single", 0}, NOT_BUILT("double")), HELP("Waves are complex64; sums are in double.")},
    KEY("device", TREE, device, .keys = device_keys, .flags = PF_KEY_OURS, HELP("Where to compute.")),
    KEY("io", TREE, io, .keys = io_keys, HELP("What to write.")),
    KEY("scans", LABELLED, scans, .keys = pf_scan_keys, .size = sizeof(pf_scan_config),
        .flags = PF_KEY_REQUIRED,
        HELP("Each scan has its own probe and object, unless it shares those of another.")),
    KEY("engines", LABELLED, engines, .keys = pf_engine_keys, .size = sizeof(pf_engine_config),
        .fallback = pf_default_recipe,
        HELP("They run one after another, in the order of their labels as text. The default is a "
             "recipe that starts with these, and amends them to suit the data.")),
    KEY("recipe", TREE, recipe, .keys = recipe_keys, .flags = PF_KEY_OURS,
        HELP("Forces or forbids the decisions of that recipe.")),
    KEY("min_frames_for_recon", INTEGER, min_frames_for_recon, DEFAULT(0), AT_LEAST(0),
        HELP("The first image of a live scan waits for so many frames.")),
    IGNORED("ipython_kernel", DEFAULT(false), HELP("there is no Python kernel")),
    IGNORED("dry_run", DEFAULT(false), UNUSED_IN_PTYPY),
    END,
};
// clang-format on
