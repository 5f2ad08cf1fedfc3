/* Operations on whole fields (an object, a probe, their gradients), one pixel at a time.
 *
 * A field is a complex array (planes, rows, columns), whose planes are usually modes. The
 * formulas are written in the members of pf_field_op. The illumination is Σ |P|² over the frames
 * for the object, and Σ |O|² for the probe.
 * kernels/field_pixel.h works them out. */
#pragma once

#include "kernels/detector_pixel.h"
#include "kernels/penalty.h"

/* Operations that write a field. */
typedef enum {
    /* out = s a + t b. Engines use it to combine fields, as in a step or a momentum. */
    PF_AXPBY,
    /* out = a exp(i (s y² + t x²)). y and x are counted from the pixel (rows div 2, columns div
     * 2), and s and t are in radians per pixel². It multiplies the probe by the far field's
     * quadratic phase Q, or divides it out. */
    PF_CHIRP,
    /* out = t a within a disc about the middle of the plane, and 0 outside it. s is the squared
     * radius, in pixels². This is the probe's support constraint. */
    PF_KEEP_DISC,
    /* The same as PF_KEEP_DISC for a spectrum, with the disc about frequency 0 at pixel 0. This
     * is the probe's Fourier support constraint. */
    PF_KEEP_BAND,
    /* out = (s a + b) / (s + illumination), with its modulus clipped to [min_modulus, max_modulus].
     * This is the overlap update of DM and RAAR (Thibault et al., 2009): a is the prior estimate, s
     * its inertia, b the numerator Σ conj(P) ψ, and the illumination is Σ |P|². For the probe, P
     * and O change places. */
    PF_OVERLAP_UPDATE,
    /* out = a / √(illumination + s). ML preconditions a gradient a by the illumination, and s damps
     * the result where that is low. */
    PF_PRECONDITION,
    /* out = a + s DᵀD b, where D takes the differences between neighbouring pixels. It adds the
     * gradient of the `reg_del2` regulariser, of strength s, at the object b to the gradient a. */
    PF_ADD_DEL2_GRADIENT,
    /* out = a, filtered along one axis by `filter`. It smooths a field, or shifts it by a
     * fraction of a pixel. `out` must not be `a`. */
    PF_FILTER,
    /* out = b + t a / (u illumination + s). This is the update of LSQML and the PIE engines: b is
     * the estimate (NULL stands for 0), a the gradient or correction, and t the step length. The
     * illumination, times u and damped by s, is the preconditioner. */
    PF_SCALED_STEP,
    /* out = a + s illumination b. It adds the estimate's own share, the illumination times the
     * object b, to a sum a of corrections; see pf_add_waves_to_object(). */
    PF_ADD_ILLUMINATED,
    /* out = a + the sum of the `summed_planes` planes of b, in their order; `planes` must be 1. It
     * adds each frame's term to the background's gradient. */
    PF_ADD_PLANES,
    /* out = max(a − s slope / (2 curvature), 0), in the real part, with b = (slope, curvature).
     * This is Newton's step for the background a, shortened by the factor s. */
    PF_NEWTON,
    /* out = Σ (Im(conj(b) a), illumination |b|²), over the pixels and planes of each of the
     * `cells`. From the gradient a at the object b, it gives the gradient by each cell's phase, and
     * that phase's illumination. `out` has a pixel for each cell. */
    PF_COARSEN,
    /* out = a + s i φ b, with φ interpolated bilinearly from the phases of the `cells`. To first
     * order, it adds the phase correction s φ of the object b to the field a. */
    PF_ADD_PHASE,
    /* out = a (Re b + i s Im b), where b is one plane, and s is 1 or −1 for its conjugate. It takes
     * waves across the gap between two slices. */
    PF_MULTIPLY,
    /* Plane j of out = a + Σ weights[j][k] b[k]. It makes the first mode of each frame's probe from
     * the one plane a, and the `summed_planes` planes of a basis b. */
    PF_VARY_PROBE,
    /* out = a + the gradient of the penalties of kernels/penalty.h at the slices b. */
    PF_ADD_PENALTY_GRADIENT,
    /* out = the readings of the propagated waves s a; see kernels/detector_pixel.h. For a line
     * pass, t is the step's scale. */
    PF_READ_OUT,
    /* out = s a, times the factors that the real parts of b give for the detector's pixels. */
    PF_APPLY_FACTORS,
    /* reals_out += s illumination + t, for one plane of floats. It adds the part of another rank or
     * scan, or the curvature of a penalty. */
    PF_ADD_REALS,
    /* reals_out = Σ |a|², over the `summed_planes` planes of a; `planes` must be 1. It gives the
     * probe's intensity, summed over its modes. */
    PF_INTENSITY,
    PF_MAP_KINDS, /* the number of operations */
} pf_map_kind;

PF_INLINE bool pf_maps_to_reals(pf_map_kind kind) {
    return kind == PF_ADD_REALS || kind == PF_INTENSITY;
}

/* Operations that give one number, from all planes of the rows `summed`. */
typedef enum {
    /* ⟨a, b⟩ = Re Σ conj(a) b, for norms, slopes and conjugate directions. */
    PF_DOT,
    /* ‖a − b‖², which tells how much an update has changed the probe. */
    PF_DISTANCE,
    /* ⟨Da, Db⟩, with D as in PF_ADD_DEL2_GRADIENT. It gives the cost of the `reg_del2`
     * regulariser, and its coefficients in a line search. */
    PF_DEL2_PRODUCT,
    /* ⟨a, d⟩, where a is the gradient and d = a / (illumination + s) the preconditioned direction.
     * This is the numerator of LSQML's step length (Odstrčil, Menzel and Guizar-Sicairos, 2018). */
    PF_STEP_NUMERATOR,
    /* ⟨d, illumination d⟩, the curvature along that direction and the denominator of the step
       length. */
    PF_STEP_DENOMINATOR,
    /* The maximum of illumination, not a sum. The damping of a preconditioner is a fraction of it.
     */
    PF_PEAK_ILLUMINATION,
    /* The maximum over the pixels of Σ |a|², which is summed over the planes. The PIE engines
     * take it of the object, to normalise the step of the probe. */
    PF_PEAK_INTENSITY,
    /* Σ illumination |a|², which is the power that leaves a slice a. */
    PF_TRANSMITTED_POWER,
    /* The penalties of kernels/penalty.h at the slices a, and the coefficients of τ and τ² in those
     * at a + τ b. */
    PF_PENALTY,
    PF_PENALTY_SLOPE,
    PF_PENALTY_CURVATURE,
    PF_REDUCE_KINDS, /* the number of reductions */
} pf_reduce_kind;

/* Combines two partial results of a reduction. */
PF_INLINE double pf_reduce_two(pf_reduce_kind kind, double a, double b) {
    return kind == PF_PEAK_ILLUMINATION || kind == PF_PEAK_INTENSITY ? PF_MAX(a, b) : a + b;
}

/* A one-dimensional filter: out(n) = Σ taps[i] a(n + offset + i), over `count` taps. Beyond its
 * edges, a is mirrored. */
typedef struct {
    const float *taps;
    int count, offset;
    bool vertical;
    bool repeat_edge; /* the mirror image is … b a | a b …, and not … b | a b … */
    pf_range kept;    /* the pixels along the axis to compute; out is 0 elsewhere */
} pf_filter;

/* Ties a field to a coarse grid of square cells that covers the whole object. An operation's
 * result lies on one of the two grids, and `planes`, `rows` and `columns` here give the shape of
 * the other. */
typedef struct {
    /* A cell's side, and the row of the whole object at which this rank's field begins, in
     * pixels. */
    int64_t size, first_row;
    int64_t planes, rows, columns;
    pf_range summed;          /* PF_COARSEN: the rows of the field that count */
    const pf_complex *phases; /* PF_ADD_PHASE: (rows, columns), radians in the real parts */
} pf_cells;

/* The frames' weights for the basis of a varying probe. */
typedef struct {
    const float *values;
    int64_t per_frame; /* the weights from one frame's first to the next frame's */
} pf_weights;

/* The operands of one operation. Each kind reads only those that its formula names. */
typedef struct {
    int64_t planes, rows, columns; /* the shape of `out`, or of the fields that are reduced */
    pf_complex *out;         /* may be `a` or `b`, unless the formula reads that one's neighbours */
    const pf_complex *a, *b; /* shaped like `out`, unless the kind says otherwise */
    const float *illumination;      /* (rows, columns); see `illumination_stride` */
    float *reals_out;               /* (rows, columns): the result of the kinds that map to reals */
    double s, t, u;                 /* the formula's scalars */
    int64_t summed_planes;          /* the number of planes to add up, for the kinds that do */
    float min_modulus, max_modulus; /* PF_OVERLAP_UPDATE: the minimum and maximum modulus */
    pf_filter filter;               /* PF_FILTER */
    pf_cells cells;                 /* PF_COARSEN, PF_ADD_PHASE */
    pf_range summed;                /* reductions: the rows to cover, which leave out a halo */
    /* 0 if all planes have the same illumination. Slices each have their own, this far apart. */
    int64_t illumination_stride;
    pf_weights weights;           /* PF_VARY_PROBE */
    pf_penalty_weights penalties; /* the kinds that name a penalty */
    pf_readout readout;           /* PF_READ_OUT, PF_APPLY_FACTORS */
} pf_field_op;
