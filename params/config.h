/* A validated config. docs/parameters.md says what each key means. */
#pragma once

#include "base/data_config.h"
#include "base/value.h"

/* The structs under a tree of free labels, sorted by label. Each starts as pf_labelled does. */
typedef struct {
    int64_t count;
    void *items;
} pf_label_list;

typedef struct {
    pf_presence presence;
    const char *label;
    const char *name; /* as typed */
} pf_labelled;

typedef enum { PF_FLAT_MODEL, PF_RECON_MODEL, PF_STXM_MODEL } pf_start_model;
typedef enum { PF_NO_FORM, PF_CIRCLE, PF_RECTANGLE } pf_aperture_form;
typedef enum { PF_FULL_SCAN = 1, PF_VANILLA_SCAN } pf_scan_model;
typedef enum { PF_FAR_FIELD, PF_NEAR_FIELD } pf_propagation;
typedef enum { PF_DM = 1, PF_RAAR, PF_ML, PF_LSQML, PF_EPIE, PF_SDR } pf_engine_kind;
typedef enum { PF_ML_GAUSSIAN, PF_ML_POISSON, PF_ML_EUCLID, PF_ML_ANSCOMBE, PF_ML_AUTO } pf_ml_type;
typedef enum { PF_ANNEALING = 1, PF_GRID_SEARCH, PF_GRADIENT_METHOD } pf_refinement_method;
typedef enum { PF_FOURIER_METRIC, PF_PHOTON_METRIC } pf_refinement_metric;
typedef enum { PF_QUADRATIC_LINE, PF_WHOLE_LINE } pf_line_order;
typedef enum { PF_AUTO_DEVICE, PF_CPU_DEVICE, PF_CUDA_DEVICE } pf_device_type;
typedef enum { PF_SHIFT_EITHER, PF_SHIFT_PROBE, PF_SHIFT_OBJECT } pf_subpixel_shift;
typedef enum { PF_AUTO_KERNELS, PF_LINE_KERNELS, PF_CUFFT_KERNELS } pf_kernel_choice;
typedef enum { PF_MINIMAL_FORMAT, PF_DLS_FORMAT, PF_USED_PARAMS_FORMAT } pf_result_format;

typedef struct {
    pf_presence presence;
    const char *rfile;
} pf_recon_config;

typedef struct {
    pf_presence presence;
    pf_numbers noise, power;
} pf_diversity_config;

typedef struct {
    pf_presence presence;
    int form; /* pf_aperture_form */
    double size_m[2], offset_m[2], edge, rotate, central_stop;
    pf_numbers diffuser;
} pf_aperture_config;

typedef struct {
    pf_presence presence;
    double focussed_m, parallel_m, spot_size_m;
} pf_focus_config;

/* The coefficients C_nm of an electron lens, in metres. The defocus is −C10. */
typedef struct {
    pf_presence presence;
    double defocus_m, spherical_m, fifth_order_m;
    pf_directed_config astigmatism, coma, threefold;
} pf_aberrations_config;

typedef struct {
    pf_presence presence;
    const char *shared_with; /* a scan's label, or NULL */
    int model;               /* pf_start_model */
    pf_recon_config recon;
    double photons, size_m[2];
    pf_aperture_config aperture;
    pf_focus_config propagation;
    pf_aberrations_config aberrations;
    pf_diversity_config diversity;
} pf_illumination_config;

typedef struct {
    pf_presence presence;
    const char *shared_with; /* a scan's label, or NULL */
    int model;               /* pf_start_model */
    pf_recon_config recon;
    double fill;
    pf_diversity_config diversity;
} pf_sample_config;

typedef struct {
    pf_presence presence;
    int64_t probe_modes, object_modes;
} pf_coherence_config;

typedef struct {
    pf_presence presence;
    int64_t count;
    double thickness_m, gap_m;
    pf_numbers gaps_m;
    bool fits_thickness, fits_tilt;
} pf_slices_config;

enum { PF_MAX_SLICES = 256, PF_MAX_EIGENPROBES = 16 };

typedef struct {
    pf_presence presence;
    int64_t eigenprobes;
    int64_t intensity; /* 0 or 1, after validation */
} pf_varying_probe_config;

typedef struct {
    pf_presence presence;
    double depth, modulus, positivity, sparsity;
} pf_penalties_config;

typedef struct {
    pf_labelled is;
    int model;       /* pf_scan_model */
    int propagation; /* pf_propagation */
    bool subpixel;
    int subpixel_shift;   /* pf_subpixel_shift */
    double detector_blur; /* σ, in pixels of a prepared frame */
    int64_t resample;
    pf_coherence_config coherence;
    pf_slices_config slices;
    double tilt[2];
    pf_varying_probe_config varying_probe;
    pf_penalties_config penalties;
    pf_illumination_config illumination;
    pf_sample_config sample;
    const char *illumination_word, *sample_word; /* the short forms, already folded in */
    pf_data_config data;

    /* Indices among the scans, which follow from `shared_with`. Each may be this scan's own. */
    int probe_owner, object_owner; /* the scans whose keys describe its probe and its object */
    int first_linked;              /* the first scan that any chain of sharing leads to */

    /* A bit for each pf_measurable that the calibration has filled in (params/microscope.h). */
    unsigned measured;
    bool is_calibrated; /* so that a second survey does not measure again */
} pf_scan_config;

typedef struct {
    pf_presence presence;
    int method; /* pf_refinement_method */
    int metric; /* pf_refinement_metric */
    int64_t start, stop, interval, nshifts, affine_iterations;
    double amplitude_m, max_shift_m, step, affine_momentum, stop_speed;
    bool amplitude_decay;
} pf_refinement_config;

/* The keys of DM and RAAR. */
typedef struct {
    double alpha, beta, fourier_power_bound, fourier_relax_factor, overlap_converge_factor;
    double object_inertia, probe_inertia, obj_smooth_std, clip_object[2];
    int64_t overlap_max_iterations;
    bool update_object_first;
} pf_projection_config;

typedef struct {
    int line_order; /* pf_line_order */
    bool floating_intensities, reg_del2, scale_precond, wavefield_precond;
    double intensity_renormalization, reg_del2_amplitude, smooth_gradient, smooth_gradient_decay;
    double scale_probe_object, wavefield_delta_object, wavefield_delta_probe, wavefield_damping;
    bool background, coarse_phase, hold_probe_power;
} pf_ml_config;

typedef struct {
    int64_t batches;
    double step, step_half_life, momentum, wavefield_damping;
} pf_lsqml_config;

/* The keys of EPIE and SDR. */
typedef struct {
    double sigma, tau, beta_object, beta_probe;
    bool object_norm_is_global;
} pf_pie_config;

typedef struct {
    pf_labelled is;
    int kind; /* pf_engine_kind */
    int64_t numiter, numiter_contiguous, probe_update_start;
    double probe_support, probe_fourier_support;
    bool record_local_error, orthogonalize_probe, normalize_object, remove_flux_trend;
    double stop_tolerance;
    pf_refinement_config refinement;
    bool refines; /* the short form; after validation, whether it is on at all */

    /* What ML and LSQML change when they start. */
    int64_t probe_modes;    /* PF_UNSET keeps those that there are */
    pf_numbers mask_pixels; /* triples of a scan's index, a row and a column */
    bool remove_grid_pattern;

    int ml_type;                 /* a pf_ml_type, for ML and LSQML */
    double probe_center_tol;     /* for the others */
    bool compute_log_likelihood; /* likewise */

    /* Only the one for this kind of engine is filled in; the others are all zeros. LSQML also has
     * the `floating_intensities` and the `background` of `ml`. */
    pf_projection_config projection;
    pf_ml_config ml;
    pf_lsqml_config lsqml;
    pf_pie_config pie;
} pf_engine_config;

/* A switch is true to force a decision, false to forbid it, and PF_UNSET to leave it open. */
typedef struct {
    pf_presence presence;
    int64_t orientation, positions, flux, background, mask, grid_pattern, regularization;
    int64_t probe_modes, max_iterations; /* or PF_UNSET */
    bool acts;                           /* it may amend the engines as they run */
} pf_recipe_config;

typedef struct {
    pf_presence presence;
    bool active;
    int64_t interval;
    double seconds;
    const char *rfile;
} pf_autosave_config;

typedef struct {
    pf_presence presence;
    const char *home, *rfile, *benchmark;
    bool picture;
    int rformat; /* pf_result_format */
    pf_autosave_config autosave;
} pf_io_config;

typedef struct {
    pf_presence presence;
    const char *type_text;
    int type;    /* pf_device_type */
    int index;   /* of the GPU, or -1 */
    int kernels; /* pf_kernel_choice */
    int64_t memory_limit, streams;
} pf_device_config;

typedef struct {
    pf_presence presence;
    int log_level; /* pf_log_level */
    int64_t verbosity, frames_per_block, min_frames_for_recon, seed;
    const char *run;
    pf_io_config io;
    pf_device_config device;
    pf_recipe_config recipe;
    pf_label_list scans, engines;
    bool has_default_recipe; /* it names no engines, and so leaves choices to the program */

    pf_value *resolved;       /* every key that acts, with its value */
    pf_value *ptypy_given;    /* what the user gave, less the keys that PtyPy does not know */
    pf_value *ptypy_resolved; /* `resolved`, likewise */
    pf_value *notices;        /* a list of lines */
    pf_value *inputs;         /* a list of the files that it names for reading */
} pf_config;

static inline const pf_scan_config *pf_scan_config_at(const pf_config *config, int64_t index) {
    return (const pf_scan_config *)config->scans.items + index;
}

static inline const pf_engine_config *pf_engine_config_at(const pf_config *config, int64_t index) {
    return (const pf_engine_config *)config->engines.items + index;
}

/* The `engines` of a config that has none, as JSON. */
extern const char pf_default_recipe[];

/* Checks a bare parameter tree. Returns NULL with one failure that lists every fault. Relative
 * input paths are looked for in the working directory, then in `folder` (may be NULL). */
pf_config *pf_config_read(pf_pool *pool, const pf_value *tree, const char *folder);

/* Splits the wrapped form into its tree and its `base_file`; a bare tree is returned as it is. */
pf_value *pf_config_unwrap(pf_pool *pool, pf_value *document, const char **base_file);

/* Sets a dotted key to a JSON value or, if `text` is not JSON, to that string. */
bool pf_config_set(pf_pool *pool, pf_value *tree, const char *key, const char *text);
