/* The parameter table: `engines.<label>`. */
#include "params/rows.h"

#define PROJECTION .only = (PF_ONLY(PF_DM) | PF_ONLY(PF_RAAR))
#define ML .only = PF_ONLY(PF_ML)
#define KERNEL_CHOICE HELP("the device decides which kernels are used")

// clang-format off
#define ALIASES(name, kind)                                                                        \
    {name, kind}, {name "_serial", kind}, {name "_cupy", kind}, {name "_pycuda", kind}
#define STREAM_ALIASES(name, kind)                                                                 \
    {name "_serial_stream", kind}, {name "_cupy_nostream", kind}, {name "_pycuda_nostream", kind}

#define IN pf_engine_config
const pf_key pf_engine_keys[] = {
    KEY("name", CHOICE, kind, .flags = PF_KEY_SELECTS | PF_KEY_REQUIRED,
        ONE_OF(ALIASES("DM", PF_DM), STREAM_ALIASES("DM", PF_DM), {"DM_pycuda_stream", PF_DM},
               {"DM_pycuda_streams", PF_DM}, {"DM_ocl", PF_DM}, {"DM_ocl_npy", PF_DM},
               ALIASES("RAAR", PF_RAAR), STREAM_ALIASES("RAAR", PF_RAAR), ALIASES("ML", PF_ML),
               ALIASES("EPIE", PF_NOT_BUILT), ALIASES("SDR", PF_NOT_BUILT),
               ALIASES("WASP", PF_NOT_BUILT), NOT_BUILT("ThreePIE"), NOT_BUILT("DMOPR"),
               NOT_BUILT("MLOPR"), NOT_BUILT("ePIEparallel"), NOT_BUILT("DM_object_regul"),
               NOT_BUILT("DM_pycuda_object_regul"), NOT_BUILT("DM_3dBragg")),
        HELP("The algorithm. A suffix changes nothing: `device.type` says where it runs.")),
    KEY("numiter", INTEGER, numiter, DEFAULT(20), FROM(1, 1e9), HELP("Iterations.")),
    KEY("numiter_contiguous", INTEGER, numiter_contiguous, DEFAULT(1), FROM(1, 1e9),
        HELP("Iterations for each recorded error. `numiter` is rounded up to a multiple of it.")),
    KEY("probe_support", REAL, probe_support, DEFAULT(0.7), AT_LEAST(0),
        .flags = PF_KEY_NULLABLE | PF_KEY_ABOVE,
        HELP("The probe changes only within a disc that has this share of the frame's area.")),
    KEY("probe_fourier_support", REAL, probe_fourier_support, POSITIVE,
        HELP("The same for its spectrum.")),
    KEY("probe_update_start", INTEGER, probe_update_start, DEFAULT(2), AT_LEAST(0),
        HELP("The probe stays fixed until this iteration.")),
    KEY("record_local_error", BOOL, record_local_error, DEFAULT(false),
        HELP("Store each frame's last errors in the result.")),
    UNBUILT("position_refinement", DEFAULT(false), HELP("position refinement")),

    KEY("alpha", REAL, alpha, DEFAULT(1), AT_LEAST(0), .only = PF_ONLY(PF_DM),
        HELP("1 is the difference map, 0 alternating projections.")),
    KEY("beta", REAL, beta, DEFAULT(0.75), AT_LEAST(0), .only = PF_ONLY(PF_RAAR), HELP("Relaxation.")),
    KEY("fourier_power_bound", REAL, fourier_power_bound, AT_LEAST(0), PROJECTION,
        HELP("The Fourier error that a frame may keep; 0.25 suits Poisson counts.")),
    KEY("fourier_relax_factor", REAL, fourier_relax_factor, DEFAULT(0.05), AT_LEAST(0), PROJECTION,
        HELP("With no bound given, it is factor² / 4 times the brightest frame's mean count.")),
    KEY("update_object_first", BOOL, update_object_first, DEFAULT(true), PROJECTION,
        HELP("Start the overlap loop with the object, not the probe.")),
    KEY("overlap_max_iterations", INTEGER, overlap_max_iterations, DEFAULT(10), AT_LEAST(1), PROJECTION,
        HELP("The most rounds of that loop.")),
    KEY("overlap_converge_factor", REAL, overlap_converge_factor, DEFAULT(0.05), AT_LEAST(0), PROJECTION,
        HELP("It ends once the probe changes by less than this share.")),
    KEY("object_inertia", REAL, object_inertia, DEFAULT(1e-4), AT_LEAST(0), PROJECTION,
        HELP("The pull towards the previous object.")),
    KEY("probe_inertia", REAL, probe_inertia, DEFAULT(1e-9), AT_LEAST(0), PROJECTION,
        HELP("The pull towards the previous probe.")),
    KEY("obj_smooth_std", REAL, obj_smooth_std, FROM(0, WIDEST_BLUR), PROJECTION,
        HELP("Blur that previous object by so many pixels.")),
    KEY("clip_object", PAIR, clip_object, AT_LEAST(0), .flags = PF_KEY_BOTH, PROJECTION,
        HELP("The least and the greatest modulus of the object.")),
    KEY("probe_center_tol", REAL, probe_center_tol, AT_LEAST(0), PROJECTION,
        HELP("Recentre when the probe's centre of mass is off by so many pixels.")),
    KEY("compute_log_likelihood", BOOL, compute_log_likelihood, DEFAULT(true), PROJECTION,
        HELP("Work out the photon error, at the cost of one more transform.")),
    IDLE("subpix", PROJECTION, UNUSED_IN_PTYPY),
    IDLE("subpix_start", PROJECTION, UNUSED_IN_PTYPY),

    KEY("ML_type", CHOICE, ml_type, DEFAULT("gaussian"), ML,
        ONE_OF({"gaussian", PF_ML_GAUSSIAN}, {"poisson", PF_ML_POISSON}, {"euclid", PF_ML_EUCLID}),
        HELP("The noise model.")),
    KEY("floating_intensities", BOOL, floating_intensities, DEFAULT(false), ML,
        HELP("Fit a scale for each frame.")),
    KEY("intensity_renormalization", REAL, intensity_renormalization, DEFAULT(1), POSITIVE, ML,
        HELP("Photons to a count, in the Gaussian weights and the regulariser.")),
    KEY("reg_del2", BOOL, reg_del2, DEFAULT(false), ML, HELP("Penalise a rough object.")),
    KEY("reg_del2_amplitude", REAL, reg_del2_amplitude, DEFAULT(0.01), AT_LEAST(0), ML,
        HELP("How strongly.")),
    KEY("smooth_gradient", REAL, smooth_gradient, DEFAULT(0), FROM(0, WIDEST_BLUR), ML,
        HELP("Blur the object's gradient by so many pixels.")),
    KEY("smooth_gradient_decay", REAL, smooth_gradient_decay, DEFAULT(0), FROM(0, 1), ML,
        HELP("The share by which that blur shrinks in each iteration.")),
    KEY("scale_precond", BOOL, scale_precond, DEFAULT(false), ML,
        HELP("Balance the probe's gradient against the object's.")),
    KEY("scale_probe_object", REAL, scale_probe_object, DEFAULT(1), AT_LEAST(0), ML,
        HELP("The weight of the probe's gradient.")),
    KEY("wavefield_precond", BOOL, wavefield_precond, DEFAULT(false), ML,
        HELP("Precondition by the illumination.")),
    KEY("wavefield_delta_object", REAL, wavefield_delta_object, DEFAULT(0.1), AT_LEAST(0), ML,
        HELP("Its damping for the object.")),
    KEY("wavefield_delta_probe", REAL, wavefield_delta_probe, DEFAULT(0.1), AT_LEAST(0), ML,
        HELP("Its damping for the probe.")),
    KEY("poly_line_coeffs", CHOICE, line_order, DEFAULT("quadratic"), ML,
        ONE_OF({"quadratic", PF_QUADRATIC_LINE}, {"all", PF_WHOLE_LINE}),
        HELP("Search along the line with a polynomial of degree 2, or 8.")),
    IDLE("smooth_gradient_method", DEFAULT("convolution"), ML, HELP("the blur is always a convolution")),

    IDLE("fft_lib", KERNEL_CHOICE),
    IDLE("probe_update_cuda_atomics", KERNEL_CHOICE),
    IDLE("object_update_cuda_atomics", KERNEL_CHOICE),
    IDLE("use_cuda_device_memory_pool", HELP("memory is allocated once, before the first iteration")),
    END,
};
// clang-format on
