/* The parameter table: `scans.<label>`, but for its `data`. */
#include "params/rows.h"

#define FULL PF_ONLY(PF_FULL_SCAN)
#define VANILLA PF_ONLY(PF_VANILLA_SCAN)

// clang-format off
#define IN pf_recon_config
static const pf_key recon_keys[] = {
    KEY("rfile", INPUT, rfile, HELP("The `.ptyr` file to start from.")),
    IGNORED("label", UNUSED_IN_PTYPY),
    END,
};
#undef IN

#define IN pf_diversity_config
#define DIVERSITY_KEYS(...) {                                                                      \
    KEY("noise", NUMBERS, noise, .length = {2, 4}, FROM(0, WIDEST_BLUR), .flags = PF_KEY_NULLABLE, \
        __VA_ARGS__),                                                                              \
    KEY("power", NUMBERS, power, DEFAULT(0.1), FROM(0, 1), .length = {1, MAX_MODES},              \
        HELP("The power of each further mode against the first; the last value repeats.")),        \
    UNBUILT("shift", HELP("shifted modes")),                                                       \
    END,                                                                                           \
}
#define NOISE_HELP HELP("For all modes but the first: phase rms and feature size in pixels, then "  \
                        "optionally the same for the modulus.")
static const pf_key probe_diversity_keys[] = DIVERSITY_KEYS(NOISE_HELP, .fallback = "[0.5, 1.0]");
static const pf_key object_diversity_keys[] = DIVERSITY_KEYS(NOISE_HELP);
#undef IN

#define IN pf_aperture_config
static const pf_key aperture_keys[] = {
    KEY("form", CHOICE, form, DEFAULT("circ"), ONE_OF({"circ", PF_CIRCLE}, {"rect", PF_RECTANGLE}),
        .flags = PF_KEY_NULLABLE, HELP("Its shape; open if null.")),
    KEY("size", PAIR, size_m, UNIT(m), POSITIVE, HELP("Full width in metres. If null, a third of the frame.")),
    KEY("edge", REAL, edge, DEFAULT(2), AT_LEAST(0), HELP("Softness of the rim, in pixels.")),
    KEY("offset", PAIR, offset_m, UNIT(m), DEFAULT(0), HELP("From the centre, in metres.")),
    KEY("rotate", REAL, rotate, UNIT(rad), DEFAULT(0), HELP("In radians.")),
    KEY("central_stop", REAL, central_stop, FROM(0, 1), HELP("A blocked core, as a share of `size`.")),
    KEY("diffuser", NUMBERS, diffuser, .length = {2, 4}, FROM(0, WIDEST_BLUR),
        HELP("Noise across the aperture, given like `diversity.noise`.")),
    END,
};
#undef IN

#define IN pf_focus_config
static const pf_key focus_keys[] = {
    KEY("focussed", REAL, focussed_m, UNIT(m),
        HELP("The aperture is a lens, this many metres before its focus.")),
    KEY("parallel", REAL, parallel_m, UNIT(m), HELP("Further free propagation in metres, of either sign.")),
    KEY("spot_size", REAL, spot_size_m, UNIT(m), POSITIVE,
        HELP("The focus's width in metres; overrides `aperture.size`.")),
    IGNORED("antialiasing", DEFAULT(1), UNUSED_IN_PTYPY),
    END,
};
#undef IN

#define IN pf_directed_config
static const pf_key directed_keys[] = {
    KEY("amount", REAL, amount, UNIT(m), HELP("In metres.")),
    KEY("angle", REAL, angle, UNIT(deg), HELP("In degrees, from x towards y; 0 if null.")),
    END,
};
#undef IN

#define IN pf_aberrations_config
static const pf_key aberration_keys[] = {
    KEY("defocus", REAL, defocus_m, UNIT(m),
        HELP("−C10, in metres: positive in underfocus, where the focus lies beyond the sample.")),
    KEY("astigmatism", TREE, astigmatism, .keys = directed_keys, HELP("Twofold astigmatism, C12.")),
    KEY("coma", TREE, coma, .keys = directed_keys, HELP("Axial coma, C21.")),
    KEY("threefold", TREE, threefold, .keys = directed_keys, HELP("Threefold astigmatism, C23.")),
    KEY("spherical", REAL, spherical_m, UNIT(m), HELP("Spherical aberration, C30, in metres.")),
    KEY("fifth_order", REAL, fifth_order_m, UNIT(m), HELP("Its fifth order, C50, in metres.")),
    END,
};
#undef IN

#define IN pf_illumination_config
static const pf_key illumination_keys[] = {
    KEY("shared_with", TEXT, shared_with, .flags = PF_KEY_OURS,
        HELP("The label of the scan whose probe this one uses. The other keys here then have no "
             "effect.")),
    KEY("model", CHOICE, model, .only = FULL,
        ONE_OF({"recon", PF_RECON_MODEL}, {"stxm", PF_STXM_MODEL}, NOT_BUILT("moon")),
        HELP("Ones if null, or the focus of a round aperture with `data.semi_angle`; an earlier "
             "result's probe; or the mean frame propagated back.")),
    KEY("recon", TREE, recon, .keys = recon_keys, .only = FULL, HELP("For the model `recon`.")),
    KEY("photons", REAL, photons, POSITIVE, .only = FULL,
        HELP("The power of all modes together. If null, the counts of the brightest frame. "
             "A loaded probe is matched to the counts instead.")),
    KEY("aperture", TREE, aperture, .keys = aperture_keys, .flags = PF_KEY_NULLABLE, .only = FULL,
        HELP("None if null. A loaded probe passes one only if this key is given.")),
    KEY("propagation", TREE, propagation, .keys = focus_keys, .only = FULL,
        HELP("From the aperture to the sample.")),
    KEY("aberrations", TREE, aberrations, .keys = aberration_keys, .flags = PF_KEY_OURS,
        .only = FULL, HELP("Of the lens that forms the probe. Those that are null are 0, unless "
                           "`data.calibrate` measures them.")),
    KEY("diversity", TREE, diversity, .keys = probe_diversity_keys, .flags = PF_KEY_NULLABLE,
        .only = FULL,
        HELP("What tells the modes apart; nothing if null. Left out, it spares loaded modes.")),
    KEY("size", PAIR, size_m, UNIT(m), POSITIVE, .only = VANILLA,
        HELP("The diameter of a disc of ones, in metres.")),
    END,
};
#undef IN

#define IN pf_sample_config
static const pf_key sample_keys[] = {
    KEY("shared_with", TEXT, shared_with, .flags = PF_KEY_OURS,
        HELP("The label of the scan whose object this one uses. The other keys here then have no "
             "effect.")),
    KEY("model", CHOICE, model, .only = FULL,
        ONE_OF({"recon", PF_RECON_MODEL}, {"stxm", PF_STXM_MODEL}, NOT_BUILT("sim"),
               NOT_BUILT("flower"), NOT_BUILT("tree")),
        HELP("`fill` if null; an earlier result's object; or transmission and phase from each "
             "frame's sum and centre of mass.")),
    KEY("fill", REAL, fill, DEFAULT(1), HELP("The value of a flat object.")),
    KEY("recon", TREE, recon, .keys = recon_keys, .only = FULL, HELP("For the model `recon`.")),
    KEY("diversity", TREE, diversity, .keys = object_diversity_keys, .flags = PF_KEY_NULLABLE,
        .only = FULL, HELP("As for the probe.")),
    IGNORED("process", HELP("it would only add a constant phase to a flat object, and ruin a loaded one")),
    IGNORED("stxm", UNUSED_IN_PTYPY),
    END,
};
#undef IN

#define IN pf_coherence_config
static const pf_key coherence_keys[] = {
    KEY("num_probe_modes", INTEGER, probe_modes, DEFAULT(1), FROM(1, MAX_MODES),
        HELP("Mutually incoherent probes.")),
    KEY("num_object_modes", INTEGER, object_modes, DEFAULT(1), FROM(1, MAX_MODES),
        HELP("Mutually incoherent objects.")),
    UNBUILT("energies", DEFAULT([1]), HELP("several energies")),
    IGNORED("probe_dispersion", HELP("there is only one energy")),
    IGNORED("object_dispersion", HELP("there is only one energy")),
    IGNORED("spectrum", DEFAULT([1]), UNUSED_IN_PTYPY),
    END,
};
#undef IN

#define IN pf_scan_config
const pf_key pf_scan_keys[] = {
    KEY("name", CHOICE, model, DEFAULT("Full"), .flags = PF_KEY_SELECTS,
        ONE_OF({"Full", PF_FULL_SCAN}, {"BlockFull", PF_FULL_SCAN}, {"GradFull", PF_FULL_SCAN},
               {"BlockGradFull", PF_FULL_SCAN}, {"Vanilla", PF_VANILLA_SCAN},
               {"BlockVanilla", PF_VANILLA_SCAN}, BUILT_AS("OPRModel", OUR_EIGENPROBES),
               BUILT_AS("BlockOPRModel", OUR_EIGENPROBES), NOT_BUILT("Bragg3dModel")),
        HELP("The scan model. The `Full` ones are all the same; `Vanilla` has one mode and plainer "
             "starting values.")),
    KEY("propagation", CHOICE, propagation, DEFAULT("farfield"),
        ONE_OF({"farfield", PF_FAR_FIELD}, {"nearfield", PF_NEAR_FIELD}),
        HELP("From the sample to the detector.")),
    KEY("subpixel", BOOL, subpixel, DEFAULT(false), .flags = PF_KEY_OURS,
        HELP("Put each frame at its position, rather than round that to a pixel.")),
    KEY("subpixel_shift", CHOICE, subpixel_shift, DEFAULT("auto"), .flags = PF_KEY_OURS,
        ONE_OF({"auto", PF_SHIFT_EITHER}, {"probe", PF_SHIFT_PROBE}, {"object", PF_SHIFT_OBJECT}),
        HELP("What is moved by a fraction of a pixel. The probe is faster where it serves, and "
             "`auto` takes it there.")),
    KEY("data", TREE, data, .keys = pf_data_keys, .flags = PF_KEY_REQUIRED,
        HELP("The frames, their positions and the geometry.")),
    KEY("coherence", TREE, coherence, .keys = coherence_keys, .only = FULL, HELP("Modes.")),
    KEY("slices", TREE, slices, .keys = pf_slices_keys, .flags = PF_KEY_OURS, .only = FULL,
        HELP("A thick object, for LSQML and ML.")),
    KEY("tilt", PAIR, tilt, UNIT(rad), DEFAULT(0), FROM(-0.2, 0.2), .flags = PF_KEY_OURS, .only = FULL,
        HELP("The beam against the slices' normal, in radians. Over a gap d, the wave moves by d "
             "times its tangent.")),
    KEY("varying_probe", TREE, varying_probe, .keys = pf_varying_probe_keys, .flags = PF_KEY_OURS,
        .only = FULL, HELP("A first probe mode that differs from frame to frame, for LSQML and ML.")),
    KEY("penalties", TREE, penalties, .keys = pf_penalty_keys, .flags = PF_KEY_OURS, .only = FULL,
        HELP("Regularisers of the object, for LSQML and ML. With a weight of 1, one pulls on a "
             "pixel about as hard as the frames do.")),
    KEY("illumination", TREE, illumination, .keys = illumination_keys,
        HELP("The starting probe: model, aperture, propagation, diversity, power. A `.ptyr` file's "
             "name or `stxm` means that model and no further steps.")),
    KEY("illumination", TEXT, illumination_word, .only = FULL),
    KEY("sample", TREE, sample, .keys = sample_keys,
        HELP("The starting object. A `.ptyr` file's name or `stxm` means that model.")),
    KEY("sample", TEXT, sample_word, .only = FULL),
    KEY("detector_blur", REAL, detector_blur, DEFAULT(0), FROM(0, 16), .flags = PF_KEY_OURS,
        HELP("The σ of a Gaussian that blurs the modelled intensity, in pixels of a prepared frame.")),
    KEY("resample", INTEGER, resample, DEFAULT(1), FROM(1, 8),
        HELP("Model each pixel of a prepared frame as so many by so many. In the far field, that "
             "makes room for a probe that is so many times as wide.")),
    UNBUILT("resolution", HELP("a forced object pixel")),
    IGNORED("tags", DEFAULT(["dummy"]), HELP("only the tag `empty` means anything, and that is refused")),
    IGNORED("ffttype", HELP("the device decides which FFT is used")),
    END,
};
// clang-format on
