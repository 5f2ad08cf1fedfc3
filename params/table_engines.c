/* The parameter table: `engines.<label>`. */
#include "params/rows.h"

#define PROJECTION .only = (PF_ONLY(PF_DM) | PF_ONLY(PF_RAAR))
#define SEQUENTIAL .only = (PF_ONLY(PF_EPIE) | PF_ONLY(PF_SDR))
#define WITH_WAVES .only = (PF_ONLY(PF_DM) | PF_ONLY(PF_RAAR) | PF_ONLY(PF_EPIE) | PF_ONLY(PF_SDR))
#define ALL_AT_ONCE .only = (PF_ONLY(PF_DM) | PF_ONLY(PF_RAAR) | PF_ONLY(PF_ML))
#define IN_PARTS .only = (PF_ONLY(PF_LSQML) | PF_ONLY(PF_EPIE) | PF_ONLY(PF_SDR))
#define ML .only = PF_ONLY(PF_ML)
#define LIKELIHOOD .only = (PF_ONLY(PF_ML) | PF_ONLY(PF_LSQML))
#define LSQML .only = PF_ONLY(PF_LSQML)
#define EPIE .only = PF_ONLY(PF_EPIE)
#define SDR .only = PF_ONLY(PF_SDR)
#define OURS .flags = PF_KEY_OURS
#define OURS_AND_POSITIVE AT_LEAST(0), .flags = PF_KEY_OURS | PF_KEY_ABOVE
#define TRIALS .only = (PF_ONLY(PF_ANNEALING) | PF_ONLY(PF_GRID_SEARCH))
#define KERNEL_CHOICE HELP("the device decides which kernels are used")

// clang-format off
#define ALIASES(name, kind)                                                                        \
    {name, kind}, {name "_serial", kind}, {name "_cupy", kind}, {name "_pycuda", kind}
#define STREAM_ALIASES(name, kind)                                                                 \
    {name "_serial_stream", kind}, {name "_cupy_nostream", kind}, {name "_pycuda_nostream", kind}

#define IN pf_refinement_config
static const pf_key refinement_keys[] = {
    KEY("method", CHOICE, method, DEFAULT("Annealing"), .flags = PF_KEY_SELECTS,
        ONE_OF({"Annealing", PF_ANNEALING}, {"GridSearch", PF_GRID_SEARCH},
               {"Gradient", PF_GRADIENT_METHOD}),
        HELP("Random trials, all trials within reach, or Newton's steps. The last switches "
             "`subpixel` on.")),
    KEY("start", INTEGER, start, AT_LEAST(0),
        HELP("The first iteration; 0 if null. PtyPy's two methods are off unless this or `stop` is "
             "given.")),
    KEY("stop", INTEGER, stop, AT_LEAST(0), HELP("The iteration before which it ends; `numiter` if null.")),
    KEY("interval", INTEGER, interval, DEFAULT(1), AT_LEAST(1),
        HELP("It acts in iterations that are multiples of this.")),
    KEY("max_shift", REAL, max_shift_m, UNIT(m), POSITIVE,
        HELP("The farthest from its given position that a frame may go, in metres; never more than "
             "half a frame. If null, 2e-6, or that half for `Gradient`.")),
    KEY("step", REAL, step, OURS_AND_POSITIVE, .only = PF_ONLY(PF_GRADIENT_METHOD),
        HELP("The share of Newton's step that is taken. If null, 2/3 with LSQML, and else 1.")),
    KEY("affine_iterations", INTEGER, affine_iterations, DEFAULT(0), AT_LEAST(0), OURS,
        .only = PF_ONLY(PF_GRADIENT_METHOD),
        HELP("For so many iterations from `start`, the frames move only together, by a change of "
             "the scan's scale, rotation and shear.")),
    KEY("affine_momentum", REAL, affine_momentum, DEFAULT(0.85), FROM(0, 1), OURS,
        .only = PF_ONLY(PF_GRADIENT_METHOD),
        HELP("The share of such a change that carries over to the next iteration.")),
    KEY("stop_speed", REAL, stop_speed, AT_LEAST(0), OURS, .only = PF_ONLY(PF_GRADIENT_METHOD),
        HELP("`stop_tolerance` waits while such a change moves the frames by more than so many "
             "pixels rms in an iteration. It hardly shows in the error.")),
    KEY("nshifts", INTEGER, nshifts, DEFAULT(4), FROM(1, 1e6), TRIALS,
        HELP("The trials of `Annealing` for each frame, best a multiple of 4.")),
    KEY("amplitude", REAL, amplitude_m, UNIT(m), DEFAULT(1e-6), AT_LEAST(0), TRIALS,
        HELP("How far trials reach, in metres. Nothing moves unless it is over a pixel.")),
    KEY("amplitude_decay", BOOL, amplitude_decay, DEFAULT(true), TRIALS,
        HELP("The reach shrinks to 0 at `stop`.")),
    KEY("metric", CHOICE, metric, DEFAULT("fourier"), TRIALS,
        ONE_OF({"fourier", PF_FOURIER_METRIC}, {"photon", PF_PHOTON_METRIC}),
        HELP("The error that trials are scored by.")),
    IGNORED("record", DEFAULT(true), HELP("a result always holds the final positions")),
    END,
};
#undef IN

#define IN pf_engine_config
const pf_key pf_engine_keys[] = {
    KEY("name", CHOICE, kind, .flags = PF_KEY_SELECTS | PF_KEY_REQUIRED,
        ONE_OF(ALIASES("DM", PF_DM), STREAM_ALIASES("DM", PF_DM), {"DM_pycuda_stream", PF_DM},
               {"DM_pycuda_streams", PF_DM}, {"DM_ocl", PF_DM}, {"DM_ocl_npy", PF_DM},
               ALIASES("RAAR", PF_RAAR), STREAM_ALIASES("RAAR", PF_RAAR), ALIASES("ML", PF_ML),
               {"LSQML", PF_LSQML}, ALIASES("EPIE", PF_EPIE), ALIASES("SDR", PF_SDR),
               ALIASES("WASP", PF_NOT_BUILT), BUILT_AS("ThreePIE", OUR_SLICES),
               BUILT_AS("DMOPR", OUR_EIGENPROBES), BUILT_AS("MLOPR", OUR_EIGENPROBES),
               NOT_BUILT("ePIEparallel"), NOT_BUILT("DM_object_regul"),
               NOT_BUILT("DM_pycuda_object_regul"), NOT_BUILT("DM_3dBragg")),
        HELP("The algorithm. A suffix changes nothing: `device.type` says where it runs.")),
    KEY("numiter", INTEGER, numiter, DEFAULT(20), FROM(1, 1e9), HELP("Iterations.")),
    KEY("stop_tolerance", REAL, stop_tolerance, FROM(0, 1), OURS,
        HELP("End sooner, once the mean of the last 10 recorded errors is not this share below "
             "that of the 10 before.")),
    KEY("numiter_contiguous", INTEGER, numiter_contiguous, DEFAULT(1), FROM(1, 1e9),
        HELP("Iterations for each recorded error. `numiter` is rounded up to a multiple of it.")),
    KEY("probe_support", REAL, probe_support, DEFAULT(0.7), AT_LEAST(0),
        .flags = PF_KEY_NULLABLE | PF_KEY_ABOVE, ALL_AT_ONCE,
        HELP("The probe changes only within a disc that has this share of the frame's area.")),
    KEY("probe_support", REAL, probe_support, POSITIVE, IN_PARTS, HELP("The same.")),
    KEY("probe_fourier_support", REAL, probe_fourier_support, POSITIVE,
        HELP("The same for its spectrum.")),
    KEY("probe_update_start", INTEGER, probe_update_start, DEFAULT(2), AT_LEAST(0), ALL_AT_ONCE,
        HELP("The probe stays fixed until this iteration.")),
    KEY("probe_update_start", INTEGER, probe_update_start, DEFAULT(0), AT_LEAST(0), IN_PARTS,
        HELP("The same.")),
    KEY("orthogonalize_probe", BOOL, orthogonalize_probe, DEFAULT(false), OURS,
        HELP("At the end, mix the probe's modes into orthogonal ones, the strongest first. They "
             "give the same frames.")),
    KEY("normalize_object", BOOL, normalize_object, DEFAULT(false), LIKELIHOOD, OURS,
        HELP("At the end, give the scanned part of the object an rms modulus of 1, and scale the "
             "probe to match. It leaves shared or mixed objects and varying probes alone.")),
    KEY("remove_flux_trend", BOOL, remove_flux_trend, DEFAULT(false), LIKELIHOOD, OURS,
        HELP("At the end, with `floating_intensities`, move the slope that the frames' scales have "
             "across the scan into the object's modulus. The data cannot tell the two apart.")),
    KEY("record_local_error", BOOL, record_local_error, DEFAULT(false),
        HELP("Store each frame's last errors in the result.")),
    KEY("position_refinement", TREE, refinement, .keys = refinement_keys, .flags = PF_KEY_NULLABLE,
        HELP("Moving the frames to where they fit best. `true` stands for `{\"start\": 0}`.")),
    KEY("position_refinement", BOOL, refines),

    KEY("alpha", REAL, projection.alpha, DEFAULT(1), AT_LEAST(0), .only = PF_ONLY(PF_DM),
        HELP("1 is the difference map, 0 alternating projections.")),
    KEY("beta", REAL, projection.beta, DEFAULT(0.75), AT_LEAST(0), .only = PF_ONLY(PF_RAAR), HELP("Relaxation.")),
    KEY("fourier_power_bound", REAL, projection.fourier_power_bound, AT_LEAST(0), PROJECTION,
        HELP("The Fourier error that a frame may keep; 0.25 suits Poisson counts.")),
    KEY("fourier_relax_factor", REAL, projection.fourier_relax_factor, DEFAULT(0.05), AT_LEAST(0), PROJECTION,
        HELP("With no bound given, it is factor² / 4 times the brightest frame's mean count.")),
    KEY("update_object_first", BOOL, projection.update_object_first, DEFAULT(true), PROJECTION,
        HELP("Start the overlap loop with the object, not the probe.")),
    KEY("overlap_max_iterations", INTEGER, projection.overlap_max_iterations, DEFAULT(10), AT_LEAST(1), PROJECTION,
        HELP("The most rounds of that loop.")),
    KEY("overlap_converge_factor", REAL, projection.overlap_converge_factor, DEFAULT(0.05), AT_LEAST(0), PROJECTION,
        HELP("It ends once the probe changes by less than this share.")),
    KEY("object_inertia", REAL, projection.object_inertia, DEFAULT(1e-4), AT_LEAST(0), PROJECTION,
        HELP("The pull towards the previous object.")),
    KEY("probe_inertia", REAL, projection.probe_inertia, DEFAULT(1e-9), AT_LEAST(0), PROJECTION,
        HELP("The pull towards the previous probe.")),
    KEY("obj_smooth_std", REAL, projection.obj_smooth_std, FROM(0, WIDEST_BLUR), PROJECTION,
        HELP("Blur that previous object by so many pixels.")),
    KEY("clip_object", PAIR, projection.clip_object, AT_LEAST(0), .flags = PF_KEY_BOTH, PROJECTION,
        HELP("The least and the greatest modulus of the object.")),
    KEY("probe_center_tol", REAL, probe_center_tol, AT_LEAST(0), WITH_WAVES,
        HELP("Recentre when the probe's centre of mass is off by so many pixels.")),
    KEY("compute_log_likelihood", BOOL, compute_log_likelihood, DEFAULT(true), WITH_WAVES,
        HELP("Work out the photon error, at the cost of one more transform.")),
    IGNORED("subpix", PROJECTION, UNUSED_IN_PTYPY),
    IGNORED("subpix_start", PROJECTION, UNUSED_IN_PTYPY),

    KEY("ML_type", CHOICE, ml_type, DEFAULT("gaussian"), ML,
        ONE_OF({"gaussian", PF_ML_GAUSSIAN}, {"poisson", PF_ML_POISSON}, {"euclid", PF_ML_EUCLID},
               {"anscombe", PF_ML_ANSCOMBE}, {"auto", PF_ML_AUTO}),
        HELP("The noise model. `anscombe` is `euclid` with 3/8 added under both roots, which suits "
             "few counts. `auto` is that if counting noise explains the misfit that the engine "
             "starts from, and else `gaussian`.")),
    KEY("probe_modes", INTEGER, probe_modes, FROM(1, MAX_MODES), LIKELIHOOD, OURS,
        HELP("The probe has so many modes from this engine on. The strongest are kept, and new ones "
             "start weak.")),
    KEY("mask_pixels", NUMBERS, mask_pixels, FROM(0, LARGEST_SIDE), LIKELIHOOD,
        .flags = PF_KEY_OURS | PF_KEY_WHOLE,
        HELP("Pixels that are masked from this engine on. Each takes three numbers: the scan's "
             "index by label, and the row and column in the prepared frame.")),
    KEY("remove_grid_pattern", BOOL, remove_grid_pattern, DEFAULT(false), LIKELIHOOD, OURS,
        HELP("First move the part of the object that repeats with a raster's steps into the probe.")),
    KEY("background", BOOL, ml.background, DEFAULT(false), LIKELIHOOD, OURS,
        HELP("Fit an incoherent background that is the same in every frame.")),
    KEY("floating_intensities", BOOL, ml.floating_intensities, DEFAULT(false), LIKELIHOOD,
        HELP("Fit a scale for each frame.")),
    KEY("intensity_renormalization", REAL, ml.intensity_renormalization, DEFAULT(1), POSITIVE, ML,
        HELP("Photons to a count, in the Gaussian weights and the regulariser.")),
    KEY("reg_del2", BOOL, ml.reg_del2, DEFAULT(false), ML, HELP("Penalise a rough object.")),
    KEY("reg_del2_amplitude", REAL, ml.reg_del2_amplitude, DEFAULT(0.01), AT_LEAST(0), ML,
        HELP("How strongly.")),
    KEY("smooth_gradient", REAL, ml.smooth_gradient, DEFAULT(0), FROM(0, WIDEST_BLUR), ML,
        HELP("Blur the object's gradient by so many pixels.")),
    KEY("smooth_gradient_decay", REAL, ml.smooth_gradient_decay, DEFAULT(0), FROM(0, 1), ML,
        HELP("The share by which that blur shrinks in each iteration.")),
    KEY("scale_precond", BOOL, ml.scale_precond, DEFAULT(false), ML,
        HELP("Balance the probe's gradient against the object's.")),
    KEY("scale_probe_object", REAL, ml.scale_probe_object, DEFAULT(1), AT_LEAST(0), ML,
        HELP("The weight of the probe's gradient.")),
    KEY("wavefield_precond", BOOL, ml.wavefield_precond, DEFAULT(false), ML,
        HELP("Precondition by the illumination.")),
    KEY("wavefield_delta_object", REAL, ml.wavefield_delta_object, DEFAULT(0.1), AT_LEAST(0), ML,
        HELP("Its damping for the object.")),
    KEY("wavefield_delta_probe", REAL, ml.wavefield_delta_probe, DEFAULT(0.1), AT_LEAST(0), ML,
        HELP("Its damping for the probe.")),
    KEY("wavefield_damping", REAL, ml.wavefield_damping, DEFAULT(0), AT_LEAST(0), ML, OURS,
        HELP("More damping for both, as a share of the brightest illumination.")),
    KEY("hold_probe_power", BOOL, ml.hold_probe_power, DEFAULT(false), ML, OURS,
        HELP("Keep the probe's power nearly as it is, so that `reg_del2` cannot gain by shrinking the object.")),
    KEY("coarse_phase", BOOL, ml.coarse_phase, DEFAULT(false), ML, OURS,
        HELP("Precondition the phase over long distances, which otherwise converges last and "
             "hardly shows in the error.")),
    KEY("poly_line_coeffs", CHOICE, ml.line_order, DEFAULT("quadratic"), ML,
        ONE_OF({"quadratic", PF_QUADRATIC_LINE}, {"all", PF_WHOLE_LINE}),
        HELP("Search along the line with a polynomial of degree 2, or 8.")),
    IGNORED("smooth_gradient_method", DEFAULT("convolution"), ML, HELP("the blur is always a convolution")),

    KEY("ML_type", CHOICE, ml_type, DEFAULT("anscombe"), LSQML,
        ONE_OF({"anscombe", PF_ML_ANSCOMBE}, {"euclid", PF_ML_EUCLID}), HELP("The noise model.")),
    KEY("batches", INTEGER, lsqml.batches, DEFAULT(8), FROM(1, 256), LSQML, OURS,
        HELP("Minibatches to an iteration; fewer if they would have under 4 frames.")),
    KEY("step", REAL, lsqml.step, DEFAULT(0.9), OURS_AND_POSITIVE, LSQML,
        HELP("The share of the least-squares step that is taken at first.")),
    KEY("step_half_life", REAL, lsqml.step_half_life, DEFAULT(60), OURS_AND_POSITIVE, LSQML,
        HELP("After t iterations the share is `step` / (1 + t / this).")),
    KEY("momentum", REAL, lsqml.momentum, DEFAULT(0.95), FROM(0, 1), LSQML, OURS,
        HELP("The most of an iteration's change that carries over to the next.")),
    KEY("wavefield_damping", REAL, lsqml.wavefield_damping, DEFAULT(0.25), OURS_AND_POSITIVE, LSQML,
        HELP("Steps go by the illumination plus this share of the brightest.")),

    KEY("alpha", REAL, pie.beta_probe, DEFAULT(1), AT_LEAST(0), EPIE, HELP("The probe's step, as in PtyPy.")),
    KEY("beta", REAL, pie.beta_object, DEFAULT(1), AT_LEAST(0), EPIE, HELP("The object's step, as in PtyPy.")),
    KEY("object_norm_is_global", BOOL, pie.object_norm_is_global, DEFAULT(false), EPIE,
        HELP("Scale the probe's step by the whole object, not by the frame's patch.")),
    KEY("sigma", REAL, pie.sigma, DEFAULT(1), AT_LEAST(0), SDR, HELP("Relaxation of the reflection.")),
    KEY("tau", REAL, pie.tau, DEFAULT(1), AT_LEAST(0), SDR, HELP("Relaxation of the modulus step.")),
    KEY("beta_object", REAL, pie.beta_object, DEFAULT(0.9), FROM(0, 1), SDR, HELP("The object's step.")),
    KEY("beta_probe", REAL, pie.beta_probe, DEFAULT(0.1), FROM(0, 1), SDR, HELP("The probe's step.")),
    IGNORED("compute_fourier_error", DEFAULT(true), SEQUENTIAL, HELP("that error is always worked out")),
    IGNORED("compute_exit_error", DEFAULT(true), SEQUENTIAL, HELP("that error is always worked out")),

    IGNORED("fft_lib", KERNEL_CHOICE),
    IGNORED("probe_update_cuda_atomics", KERNEL_CHOICE),
    IGNORED("object_update_cuda_atomics", KERNEL_CHOICE),
    IGNORED("use_cuda_device_memory_pool", HELP("memory is allocated once, before the first iteration")),
    END,
};
// clang-format on
