/* A pass propagates a block of frames to the detector, compares them with the counts, and may
 * propagate a correction back. This file describes its arguments. All pointers are to the
 * device's memory.
 *
 * P is the probe, O the object's patch under a frame, and ψ an exit wave. A line pass gives the
 * cost along a search direction, for a line search with the step τ. docs/forward-model.md has
 * the mathematics. */
#pragma once

#include "base/maths.h"
#include "base/pixels.h"

/* The object pixel at which a frame's patch starts. */
typedef struct __attribute__((aligned(8))) {
    int32_t y, x;
} pf_corner;

/* The maximum number of coefficients of a line search's polynomial. */
enum { PF_MAX_TERMS = 9 };

/* The sums from which a frame's position is refined. ψ = PO, and χ is the cost's gradient by
 * conj(ψ). Where there are two, the first is for y and the second for x. */
enum {
    PF_POSITION_SLOPES = 0, /* Re⟨P ∂O, χ⟩ */
    PF_POSITION_NORMS = 2,  /* ‖P ∂O‖² */
    PF_POSITION_PHASES = 4, /* Im⟨ψ, P ∂O⟩: the part of a move that only turns the wave's phase */
    PF_POSITION_POWER = 6, /* ‖ψ‖² */
    PF_POSITION_TERMS,
};

/* The sums from which a frame's weight for the plane B of a varying probe's basis is refined. */
enum {
    PF_WEIGHT_SLOPE, /* Re⟨BO, χ⟩ */
    PF_WEIGHT_NORM,  /* ‖BO‖² */
    PF_WEIGHT_TERMS,
};

/* The numbers that are kept for each frame. Each has a row of its own in `pf_model.sums`, and
 * keeps its value until the next pass of the kind that its comment names. */
typedef enum {
    PF_SUM_VALID_PIXELS,  /* set by the caller: the number of unmasked pixels */
    PF_SUM_FOURIER_ERROR, /* PF_PROJECT: the mean of (model amplitude − √count)² */
    PF_SUM_EXIT_ERROR,    /* PF_PROJECT: ‖change of ψ‖² */
    PF_SUM_MISFIT,        /* PF_MEASURE: the noise model's cost */
    /* PF_MEASURE with `floating`: their quotient scales the model to fit the frame best. It is a
     * factor for the intensity, or for the amplitude with PF_EUCLID. */
    PF_SUM_SCALE_NUMERATOR,
    PF_SUM_SCALE_DENOMINATOR,
    PF_SUM_COST, /* PF_GRADIENT: the noise model's cost */
    /* Line passes: the Gauss-Newton part of the coefficient of τ², which cannot be negative. */
    PF_SUM_LINE_CURVATURE,
    PF_SUM_LINE_SLOPE, /* line passes: the coefficient of τ; those of τ², τ³ and so on follow */
    /* PF_GRADIENT with `by_positions`: the terms of kernels/frame_terms.h, added over the slices.
     */
    PF_SUM_POSITION = PF_SUM_LINE_CURVATURE + PF_MAX_TERMS,
    /* The rows that every table has. That of a varying probe goes on with PF_WEIGHT_TERMS rows for
     * each plane of its basis, which PF_GRADIENT fills. */
    PF_SUM_ROWS = PF_SUM_POSITION + PF_POSITION_TERMS,
} pf_frame_sum_name;

enum { PF_TAPS = 8 };

/* How one frame's patch is interpolated from the object:
 *
 *     patch(y, x) = Σ taps[0][i] taps[1][j] object(corner.y + y + i, corner.x + x + j). */
typedef struct {
    pf_corner corner;
    float taps[2][PF_TAPS];
    /* The taps that scatter the illumination. They are not negative, and add up to 1 on each
     * axis. */
    float illumination_taps[2][PF_TAPS];
} pf_stencil;

/* Sub-pixel or refined positions, for frames that are displaced from their corners. */
typedef struct {
    const pf_stencil *stencils; /* (frames); NULL if every frame lies at its corner */
    int width;                  /* the taps in use: PF_TAPS, or 1 for moves by whole pixels */
    int margin;                 /* no stencil reaches further from its frame's corner, in pixels */
} pf_interpolation;

/* A table has so many shifts along each axis, a ninth of a pixel apart. A common shift has several
 * entries, so that none has more than a PF_MIN_ENTRIES-th of the frames. */
enum {
    PF_SHIFTS = 9,
    PF_MIN_ENTRIES = 16,
    PF_MAX_ENTRIES = PF_SHIFTS * PF_SHIFTS + PF_MIN_ENTRIES
};

/* The other way to have frames between the pixels; see kernels/probe_table.h. The model's probe is
 * then a stack of shifted copies, and each frame has one of them. */
typedef struct {
    int count;              /* of entries; 0 if there is no table */
    const uint8_t *entries; /* (frames): the one that each frame has */
    /* (frames): the frames of each entry in rising order, entry after entry, and (count + 1) where
     * those of each start. */
    const int64_t *members, *starts;
    /* The entries' own Σ conj(O) wave, laid out like their probes, and Σ |O|², (count, side, side).
     */
    pf_complex *sums;
    float *illuminations;
    bool has_sums; /* if not, the next frames to be added replace what those two hold */
} pf_probe_table;

/* A thick object, as slices that the wave crosses one after another. */
typedef struct {
    int count; /* of slices; 0 and 1 both mean a thin object */
    /* (side, side) for each gap: its transfer function H, divided by side². */
    const pf_complex *transfers;
    int64_t transfer_stride; /* from one gap's to the next; 0 if all gaps are equal */
    const pf_complex *q;     /* (side, side): the far field's phase Q; NULL in the near field */
} pf_slices;

/* A probe that varies. Frame j has the first mode P₁ + Σ weights[j][k] basis[k]. */
typedef struct {
    int planes;              /* of the basis; 0 if the probe does not vary */
    const pf_complex *basis; /* (planes, side, side): P₁ itself, and then the eigenprobes */
    const float *weights;    /* (frames, planes) */
} pf_variation;

/* A detector that blurs the intensity, or whose pixels each cover several of a wave's. */
typedef struct {
    int side;     /* of the counts; 0 if each count is simply that of one pixel of a wave */
    int resample; /* a wave's side is so many times that */
    /* Where pixel 0 of the counts, and pixel 0 of a propagated wave, lie in a prepared frame. The
     * second is in the wave's finer pixels. */
    int beam[2], fine_beam[2];
    int radius;        /* of the blur, in the detector's pixels; 0 if there is none */
    const float *taps; /* (2 radius + 1), symmetric */
} pf_detector;

/* The present estimate, and where the frames lie in it. Frames are sorted by their corner's row. */
typedef struct {
    /* Frames are `side` pixels square. A frame has a wave for each pair of a probe mode and an
     * object mode. */
    int side, probe_modes, object_modes;
    float dft_scale; /* the factor that makes the back end's unscaled DFT unitary */
    /* (side, side): the near field's transfer function H, divided by side². It is NULL in the
     * far field. */
    const pf_complex *transfer;
    /* (probe_modes, side, side). In the far field it includes the quadratic phase Q. */
    const pf_complex *probe;
    /* 0 if all frames have that probe. Otherwise `probe` is a stack with one for each frame of the
     * block, and this is the number of elements from one to the next. */
    int64_t probe_stride;
    /* Above 0 if only the first mode differs between frames. The stack then holds just those, and
     * mode k > 0 of all frames is its plane `shared_modes` + k. */
    int shared_modes;
    /* (object_modes, rows, columns). A thick object has one mode, and a plane for each slice. */
    const pf_complex *object;
    int64_t rows, columns, frames;
    /* If this model is part of a larger one, the number of frames before its frame 0. Sums take
     * their order from it. */
    int64_t skipped;
    const pf_corner *corners;  /* (frames) */
    const int64_t *row_starts; /* (rows + 1): the first frame whose corner is in or below a row */
    /* Frames that have moved keep their order, so their corners may lie this many rows from where
     * `row_starts` has them. */
    int64_t row_slack;
    pf_interpolation interpolation;
    pf_probe_table table;
    double *sums; /* (PF_SUM_ROWS, frames) */
    /* The back ends' passes do not read these. kernels/compose.h builds them from passes without.
     */
    pf_slices slices;
    pf_variation variation;
    pf_detector detector;
} pf_model;

/* A block is a run of consecutive frames, with all their modes. */
typedef struct {
    /* The index of its first frame in the model, and the number of its frames. */
    int64_t first, count;
    pf_range rows;    /* the object's rows that the frames cover from their corners */
    pf_range columns; /* the object's columns, likewise; needed only if the model interpolates */
    /* (count, side, side), with the beam at pixel 0 in the far field. pf_count_at() reads them.
     * If the model's `detector` has a side, they have that one. */
    const void *counts;
    bool compact;      /* the counts are uint16_t, not float */
    pf_complex *waves; /* ψ, (count, probe_modes, object_modes, side, side); may be NULL */
    /* (the model's frames): those whose exit waves are to be started; NULL for all. */
    const bool *restarts;
} pf_block;

/* The bytes that one pixel's count takes. */
PF_INLINE int64_t pf_count_size(bool compact) {
    return compact ? sizeof(uint16_t) : sizeof(float);
}

/* The arrays in which the frames' waves are summed over the object. */
typedef struct {
    pf_complex *sum;     /* Σ conj(P) wave, shaped like the object */
    float *illumination; /* Σ |P|², (slices, rows, columns); NULL if it is not wanted */
} pf_object_sum;

typedef enum {
    PF_PROJECT,     /* updates the exit waves */
    PF_MEASURE,     /* gives the cost alone, or the frames' floating scales */
    PF_GRADIENT,    /* gives the cost, and adds its gradient to the object's and the probe's sums */
    PF_LINE_SEARCH, /* gives the cost along a direction, as a polynomial of degree 2 in the step τ
                     */
    PF_FULL_LINE_SEARCH, /* gives that cost as a polynomial of degree 8 */
} pf_pass_kind;

/* The noise model (Thibault and Guizar-Sicairos, 2012); pf_misfit_of() has the costs. */
typedef enum { PF_GAUSSIAN, PF_POISSON, PF_EUCLID } pf_noise;

typedef struct {
    pf_pass_kind kind;

    /* PF_PROJECT: ψ ← PO + b (Π(f) − f) with f = c PO + (1 − c) ψ, where Π is the modulus
     * projection, which gives a wave the measured amplitudes. DM and RAAR differ in b and c. A
     * frame may keep a Fourier error of `power_bound`, in counts per pixel. */
    float b, c, power_bound;
    bool measures_change; /* PF_SUM_EXIT_ERROR is wanted */

    /* These apply to all kinds but PF_PROJECT. */
    pf_noise noise;
    float renormalization; /* photons per count, in the Gaussian weights */
    bool floating;         /* PF_MEASURE fits each frame's scale, and later passes use it */
    float count_offset;    /* PF_EUCLID adds it to model and count, before their roots are taken */
    /* (side, side): the intensity that is added to every frame's model, in the real parts. It
     * may be NULL. */
    const pf_complex *background;

    /* Line passes: the search direction, shaped like the object and the probe. The estimate at τ
     * is (O, P) + τ step_scale (object_step, probe_step). */
    const pf_complex *object_step, *probe_step;
    float step_scale;

    /* A projection or a gradient adds its back-propagated waves here, unless `sum` is NULL. A
     * gradient then adds to no other sum over the frames either. */
    pf_object_sum to_object;
    bool by_positions; /* PF_GRADIENT: the rows from PF_SUM_POSITION on are wanted */
    /* PF_GRADIENT with a varying probe: the gradient by its basis is added here. */
    pf_complex *basis_gradient;
    /* PF_GRADIENT with a probe for each frame: receives the gradient by each probe, laid out
     * like the stack of probes. With one probe, the plan keeps the sum instead. */
    pf_complex *probe_gradients;
    /* PF_GRADIENT with a background: (side, side) pairs of the cost's slope and curvature by the
     * background. The block's frames are added to it. */
    pf_complex *background_gradient;
    /* (count, side, side): each frame's term of `background_gradient`. pf_run_pass() sets this. */
    pf_complex *background_terms;
} pf_pass;

/* The weight of a projection's correction, for a frame with that Fourier error. */
PF_INLINE float pf_bounded_weight(float b, float power_bound, float error) {
    return error > power_bound ? b * (1 - sqrtf(power_bound / error)) : 0;
}

typedef struct {
    pf_model model;
    pf_block block;
    pf_pass pass;
} pf_task;

/* The waves that enter the gap between two slices, from the task for the slice that they leave. */
typedef enum {
    PF_TRANSMITTED,        /* PO, going downstream */
    PF_TRANSMITTED_CHANGE, /* δP O + P δO for a line pass's direction, going downstream */
    PF_RETURNED,           /* conj(O) χ, going upstream; the task's block has χ as its waves */
} pf_crossing_kind;

/* out = restored_q 𝓕⁻¹[H 𝓕[conj(removed_q) wave]], with conj(H) for waves that go upstream. */
typedef struct {
    pf_crossing_kind kind;
    const pf_complex *transfer;               /* H, as in pf_slices */
    const pf_complex *removed_q, *restored_q; /* (side, side); either may be NULL */
    pf_complex *out;                          /* laid out like a block's waves */
} pf_crossing;

/* The sums over each frame that kernels/frame_terms.h defines. */
typedef enum {
    PF_BY_POSITION, /* gives PF_POSITION_TERMS sums, over all modes */
    PF_BY_WEIGHT,   /* gives PF_WEIGHT_TERMS sums for each plane, over the first probe mode */
    PF_BY_POWER,    /* gives ‖χ‖², over all modes */
    /* Gives the sums of the task's pass. The task has the detector's side, and readings in place of
     * waves; see kernels/detector_pixel.h. A pass that returns overwrites them with its factors. */
    PF_BY_COUNTS,
} pf_frame_terms_kind;

/* A request for those sums. The task's block has χ as its waves. */
typedef struct {
    pf_frame_terms_kind kind;
    int first_row; /* in the model's table of sums */
    bool adds;     /* to what those rows hold, rather than replacing it */
} pf_frame_terms;
