/* The parameter table: `scans.<label>.data`. */
#include "params/rows.h"

#define PTYD PF_ONLY(PF_PTYD_LOADER)
#define SWMR PF_ONLY(PF_SWMR_LOADER)
#define EPSIC PF_ONLY(PF_EPSIC_LOADER)
#define HDF5 (PF_ONLY(PF_HDF5_LOADER) | SWMR | EPSIC)
#define AUTO PF_ONLY(PF_AUTO_LOADER)
#define RAW (HDF5 | AUTO)
#define SIMULATED PF_ONLY(PF_SIMULATED_LOADER)
#define ARRAYS PF_ONLY(PF_ARRAY_LOADER)

// clang-format off
#define IN pf_array_config
#define DATASET_KEYS(required)                                                                     \
    KEY("file", INPUT, file, .flags = (required), HELP("The file that holds the array.")),        \
    KEY("key", TEXT, key, .flags = (required), HELP("A dataset or a variable in it."))
#define MULTIPLIER_KEY(unit)                                                                       \
    KEY("multiplier", REAL, multiplier, UNIT(unit), DEFAULT(1), HELP("Turns the value into keV or metres."))

static const pf_key frames_keys[] = {
    DATASET_KEYS(PF_KEY_REQUIRED),
    KEY("live_key", TEXT, live_key, .only = SWMR,
        HELP("A dataset in the scan's shape, which is 0 for a frame until that has been written.")),
    KEY("finished_key", TEXT, finished_key, DEFAULT("finished"), .flags = PF_KEY_OURS | PF_KEY_NULLABLE,
        .only = SWMR, HELP("One number that the writer sets at the scan's end, if the file has it.")),
    END,
};
static const pf_key dataset_keys[] = {DATASET_KEYS(0), END};
static const pf_key length_keys[] = {DATASET_KEYS(0), MULTIPLIER_KEY(m), END};
static const pf_key energy_keys[] = {
    DATASET_KEYS(0),
    MULTIPLIER_KEY(keV),
    KEY("offset", REAL, offset, UNIT(keV), DEFAULT(0), HELP("Added afterwards, in keV.")),
    END,
};
static const pf_key mask_keys[] = {
    DATASET_KEYS(0),
    KEY("invert", BOOL, invert, DEFAULT(false), HELP("Valid where 0, as in CXI and NeXus.")),
    END,
};
static const pf_key monitor_keys[] = {
    DATASET_KEYS(0),
    KEY("sigma", REAL, sigma, DEFAULT(3), POSITIVE,
        HELP("A frame whose monitor is this many standard deviations off stays unscaled.")),
    END,
};
#undef IN

#define IN struct pf_bounding_box
#define BOUNDS AT_LEAST(0), .length = {1, 2}, .flags = PF_KEY_WHOLE
static const pf_key box_keys[] = {
    KEY("slow_axis_bounds", NUMBERS, bounds[0], BOUNDS, HELP("The first and the end row of a raster.")),
    KEY("fast_axis_bounds", NUMBERS, bounds[1], BOUNDS,
        HELP("The same for its columns, or for a plain list of frames.")),
    END,
};
#undef IN

#define IN pf_raster_config
static const pf_key raster_keys[] = {
    KEY("steps", PAIR, steps_m, UNIT(m),
        HELP("Between rows and between columns, in metres. If null, the file must state them.")),
    KEY("count", PAIR, count, FROM(1, 65536), .flags = PF_KEY_WHOLE,
        HELP("Rows and columns. If null, the first two axes of the frames, or what the file states.")),
    KEY("rotation", REAL, rotation, UNIT(deg), DEFAULT(0),
        HELP("In degrees, turning the fast axis from x towards y. If it is left out, `calibrate` "
             "measures it.")),
    KEY("skip_first", INTEGER, skip_first, DEFAULT(0), FROM(0, 1e8),
        HELP("Leave out so many frames before the first row.")),
    KEY("extra_per_row", INTEGER, extra_per_row, FROM(0, 65536),
        HELP("Leave out so many flyback frames after each row. If null, they are looked for in "
             "electron data.")),
    END,
};
#undef IN

#define IN pf_binary_config
#define BYTES DEFAULT(0), FROM(0, 1e12)
static const pf_key binary_keys[] = {
    KEY("dtype", TEXT, dtype, .flags = PF_KEY_REQUIRED,
        HELP("A pixel's type as NumPy spells it, such as `uint16`, or `>u2` if it is big-endian.")),
    KEY("shape", NUMBERS, shape, FROM(1, 1e8), .length = {2, 4}, .flags = PF_KEY_WHOLE | PF_KEY_REQUIRED,
        HELP("A frame's rows and columns. The number of frames, or the scan's rows and columns, may "
             "come first.")),
    KEY("offset", INTEGER, offset, BYTES, HELP("The bytes before the first record.")),
    KEY("frame_header", INTEGER, frame_header, BYTES, HELP("The bytes before each frame.")),
    KEY("frame_footer", INTEGER, frame_footer, BYTES, HELP("The bytes after each frame.")),
    END,
};
#undef IN

#define IN pf_directed_config
static const pf_key ellipticity_keys[] = {
    KEY("amount", REAL, amount, FROM(0, 1), HELP("The long axis over the short one, less 1.")),
    KEY("angle", REAL, angle, UNIT(deg),
        HELP("Of the long axis on the detector, in degrees from x towards y.")),
    END,
};
#undef IN

#define IN pf_positions_config
#define MULTIPLIER_KEYS(key, axis)                                                                 \
    KEY(key, REAL, multipliers[axis], UNIT(m), DEFAULT(1), .only = HDF5,                           \
        HELP("To metres; may be negative.")),                                                      \
    KEY(key, REAL, multipliers[axis], UNIT(m), .only = AUTO,                                       \
        HELP("The same. If null, by the dataset's `units` or the column's name, or else 1."))
static const pf_key positions_keys[] = {
    KEY("file", INPUT, file, HELP("An HDF5 file, or a table in a text file.")),
    KEY("raster", TREE, raster, .keys = raster_keys, .flags = PF_KEY_OURS | PF_KEY_NULLABLE,
        HELP("A regular grid, in place of a file.")),
    KEY("slow_key", TEXT, keys[0], HELP("The row (y) coordinates: a dataset, or a column's name.")),
    KEY("fast_key", TEXT, keys[1], HELP("The column (x) coordinates.")),
    KEY("live_slow_key", TEXT, live_keys[0], .only = SWMR | AUTO,
        HELP("In a live scan, a dataset that is 0 for a frame until its y has been written.")),
    KEY("live_fast_key", TEXT, live_keys[1], .only = SWMR | AUTO, HELP("The same for its x.")),
    KEY("slow_key_with_expected_shape", TEXT, planned_keys[0], .only = SWMR | AUTO,
        HELP("A dataset in the shape that `slow_key` will have at the end, such as its set points.")),
    KEY("fast_key_with_expected_shape", TEXT, planned_keys[1], .only = SWMR | AUTO,
        HELP("The same for `fast_key`.")),
    MULTIPLIER_KEYS("slow_multiplier", 0),
    MULTIPLIER_KEYS("fast_multiplier", 1),
    KEY("slow_index", INTEGER, columns[0], AT_LEAST(0), HELP("Take this column, counted from 0.")),
    KEY("fast_index", INTEGER, columns[1], AT_LEAST(0), HELP("Take this column, counted from 0.")),
    KEY("bounding_box", TREE, bounding_box, .keys = box_keys, HELP("A part of the scan, by index.")),
    KEY("skip", INTEGER, skip, DEFAULT(1), AT_LEAST(1), HELP("Keep every nth frame, on each axis.")),
    END,
};
#undef IN

#define IN struct pf_frame_order
static const pf_key order_keys[] = {
    KEY("indices", NUMBERS, indices, AT_LEAST(0), .flags = PF_KEY_WHOLE,
        HELP("Among the frames that box, skip and filter leave.")),
    END,
};
#undef IN

#define IN pf_data_config
#define SHAPE_KEY(...)                                                                             \
    KEY("shape", PAIR, shape, FROM(1, LARGEST_SIDE), .flags = PF_KEY_WHOLE, __VA_ARGS__)
#define CENTER_RULES ONE_OF({"fftshift", PF_CENTER_FFTSHIFT}, {"geometric", PF_CENTER_GEOMETRIC})
#define CENTER_PIXEL_KEY KEY("center", PAIR, center, AT_LEAST(0), .flags = PF_KEY_BOTH)

const pf_key pf_data_keys[] = {
    KEY("name", CHOICE, loader, .flags = PF_KEY_SELECTS | PF_KEY_REQUIRED,
        ONE_OF({"PtydScan", PF_PTYD_LOADER}, {"Hdf5Loader", PF_HDF5_LOADER},
               {"Hdf5LoaderFast", PF_HDF5_LOADER}, {"MoonFlowerScan", PF_SIMULATED_LOADER},
               {"Auto", PF_AUTO_LOADER}, {"Arrays", PF_ARRAY_LOADER},
               {"SwmrLoader", PF_SWMR_LOADER}, {"EpsicHdf5Loader", PF_EPSIC_LOADER},
               {"EpsicHdf5LoaderFast", PF_EPSIC_LOADER}, NOT_BUILT("SimScan"),
               NOT_BUILT("QuickScan"), NOT_BUILT("PtyScan"), NOT_BUILT("ALS5321Scan"),
               NOT_BUILT("AMOScan"), NOT_BUILT("Bragg3dSimScan"), NOT_BUILT("cSAXSScan"),
               NOT_BUILT("DiamondNexus"), NOT_BUILT("DiamondZMQLoader"), NOT_BUILT("DiProIFERMIScan"),
               NOT_BUILT("FliSpecScanMultexp"), NOT_BUILT("ID16AScan"),
               NOT_BUILT("Nanomax*"), NOT_BUILT("Savu"), NOT_BUILT("UCLLaserScan")),
        HELP("The loader. `Auto` finds the format of `file`, and the other keys supply or override "
             "what that has. `MoonFlowerScan` simulates a scan; `Arrays` takes one from the memory of "
             "a program that uses the library.")),
    KEY("energy", REAL, energy_kev, UNIT(keV), POSITIVE,
        HELP("A voltage, such as `300 kV`, also sets `electron_data`. If neither the config nor the "
             "file has it, 7.2 keV, with a warning.")),
    KEY("distance", REAL, distance_m, UNIT(m), POSITIVE,
        HELP("Sample to detector in metres. If it is stated nowhere, 7.19, with a warning.")),
    KEY("psize", PAIR, pixel_m, UNIT(m), POSITIVE,
        HELP("The detector pixel before binning, in metres. If it is stated nowhere, 172e-6, with "
             "a warning. A pair is (rows, columns) of the oriented frame; sizes from the file "
             "follow a transposition.")),
    SHAPE_KEY(.only = PTYD | RAW | ARRAYS,
        HELP("The window about the centre, in raw pixels, cut to a square. If null, the whole frame.")),
    SHAPE_KEY(DEFAULT(128), .only = SIMULATED, HELP("The side of the simulated frames.")),
    KEY("center", CHOICE, center_rule, DEFAULT("fftshift"), CENTER_RULES, .flags = PF_KEY_NULLABLE,
        .only = HDF5 | SIMULATED | ARRAYS,
        HELP("The beam's (row, column) in the raw frame: n div 2, (n - 1) / 2, or as given. "
             "If null, see `auto_center`.")),
    CENTER_PIXEL_KEY,
    KEY("center", CHOICE, center_rule, CENTER_RULES, .only = PTYD | AUTO, HELP("If null, the file's.")),
    CENTER_PIXEL_KEY,
    KEY("auto_center", SWITCH, auto_center,
        HELP("Take the centre of mass as the centre. It is also taken if this and `center` are both "
             "null. A given `center` wins, except in `Hdf5Loader` with a `shape`.")),
    KEY("orientation", INTEGER, orientation, FROM(0, 7),
        HELP("Transpose (4), then reverse the rows (2), then the columns (1); or those three flags.")),
    KEY("orientation", NUMBERS, orientation_flags, .length = {3, 3}, .flags = PF_KEY_FLAGS),
    KEY("mirror_positions", NUMBERS, mirrored_axes, .length = {2, 2}, .flags = PF_KEY_FLAGS | PF_KEY_OURS,
        HELP("Change the sign of the positions' y, and of their x, after any multipliers.")),
    KEY("rotate_positions", REAL, rotate_positions, UNIT(deg), .flags = PF_KEY_OURS,
        HELP("Then turn them by so many degrees, from x towards y.")),
    KEY("rebin", INTEGER, rebin, DEFAULT(1), FROM(1, 32), HELP("Average squares of so many pixels.")),
    KEY("num_frames", INTEGER, num_frames, AT_LEAST(1), .only = PTYD | AUTO | ARRAYS,
        HELP("Use no more frames than this.")),
    KEY("num_frames", INTEGER, num_frames, DEFAULT(100), FROM(1, 1e8), .only = SIMULATED,
        HELP("How many frames to simulate.")),
    IGNORED("num_frames", .only = HDF5, HELP("`Hdf5Loader` ignores it in PtyPy too; see `bounding_box`")),

    KEY("source", INPUT, source, DEFAULT("file"), .only = PTYD,
        HELP("The `.ptyd` file, whose geometry the config overrides. If `file`, `dfile` is read, "
             "and its geometry overrides the config's.")),
    KEY("dfile", TEXT, dfile, HELP("The `.ptyd` file that `save` writes; see also `source`.")),
    KEY("save", CHOICE, save, ONE_OF({"append", PF_SAVE_APPEND}, {"link", PF_SAVE_LINK}, NOT_BUILT("merge")),
        HELP("Write the prepared frames to `dfile`: in one file, or as links to part files. An older "
             "one is renamed to `*.old`.")),
    KEY("file", INPUT, file, .flags = PF_KEY_REQUIRED | PF_KEY_OURS, .only = AUTO,
        HELP("CXI, NXcxi_ptycho, Eiger, PtyLab, fold_slice, `.ptyd` or plain HDF5; EMPAD, Merlin, Arina, "
             "py4DSTEM or HyperSpy; `.npy`, MATLAB, TIFF or MRC.")),
    KEY("binary", TREE, binary, .keys = binary_keys, .flags = PF_KEY_OURS | PF_KEY_NULLABLE, .only = AUTO,
        HELP("Read `file` as bare frames with this layout, whatever its format.")),
    KEY("chip_gap", INTEGER, chip_gap, FROM(0, 64), .flags = PF_KEY_OURS, .only = AUTO,
        HELP("Mask the central cross of a Merlin with four chips, and move its halves apart by so many "
             "pixels. With 0, the frames stay as they are.")),
    KEY("timeout", REAL, timeout_s, UNIT(s), DEFAULT(60), POSITIVE | PF_KEY_OURS, .only = SWMR,
        HELP("A live scan is taken to be over after so many seconds without a new frame.")),
    KEY("timeout", REAL, timeout_s, UNIT(s), POSITIVE | PF_KEY_OURS, .only = AUTO,
        HELP("The same. If it is given, `file` is the master of a series of Eiger files that grows.")),
    KEY("start_timeout", REAL, start_timeout_s, UNIT(s), POSITIVE | PF_KEY_OURS, .only = SWMR | AUTO,
        HELP("The seconds to wait for a live scan's first frame. If null, ten times `timeout`.")),
    KEY("focus_distance", REAL, focus_distance_m, UNIT(m), POSITIVE | PF_KEY_OURS,
        HELP("In the near field, the metres from a cone beam's focus to the sample.")),
    KEY("saturation", REAL, saturation, POSITIVE | PF_KEY_OURS, .only = RAW | ARRAYS,
        HELP("Mask the stored values above this. If null, `Auto` takes the limit that the file states.")),
    KEY("underload", REAL, underload, .flags = PF_KEY_OURS, .only = RAW | ARRAYS,
        HELP("Likewise, mask the stored values below this.")),
    KEY("keep_bad_frames", BOOL, keep_bad_frames, DEFAULT(false), .flags = PF_KEY_OURS,
        HELP("Keep the few frames that are blank, or over 100 times as bright as the median.")),
    KEY("mask_hot_pixels", SWITCH, mask_hot_pixels, .flags = PF_KEY_OURS,
        HELP("Mask the pixels that stand far above their neighbours whatever the sample does. If null, "
             "the default recipe masks them, and a config that names its engines gets a warning.")),
    KEY("counts_per_photon", REAL, counts_per_photon, POSITIVE | PF_KEY_OURS,
        HELP("What one photon reads as, for frames that are normalised or in the detector's own units. "
             "If null, 1; but the default recipe estimates it for frames that cannot be counts.")),

    KEY("intensities", TREE, intensities, .keys = dataset_keys, .only = AUTO,
        HELP("The frames, if they are not found; its `file` is the scan's unless given.")),
    KEY("positions", TREE, positions, .keys = positions_keys, .only = AUTO,
        HELP("In place of the file's. Multipliers alone scale or mirror the file's.")),
    KEY("intensities", TREE, intensities, .keys = frames_keys, .flags = PF_KEY_REQUIRED, .only = HDF5,
        HELP("The frames, (N, H, W) or (A, B, H, W).")),
    KEY("positions", TREE, positions, .keys = positions_keys, .flags = PF_KEY_REQUIRED, .only = HDF5 & ~EPSIC,
        HELP("One for each frame, or the two axes of a raster.")),
    KEY("stepsize", REAL, epsic.step_m, UNIT(m), POSITIVE | PF_KEY_REQUIRED, .only = EPSIC,
        HELP("The step of a square raster whose middle is at 0, and whose axes both run backwards.")),
    KEY("numpos", INTEGER, epsic.count, DEFAULT(256), FROM(1, 65536), .only = EPSIC,
        HELP("Its positions along each axis.")),
    KEY("rotation", REAL, epsic.rotation, UNIT(deg), DEFAULT(0), .only = EPSIC,
        HELP("Its rotation in degrees, from y towards x.")),
    KEY("positions", TREE, positions, .keys = positions_keys, .only = EPSIC,
        HELP("Selects a part of that raster, or scales it.")),
    KEY("mask", TREE, mask, .keys = mask_keys, .flags = PF_KEY_NULLABLE, .only = RAW,
        HELP("Valid where not 0; one for all frames, or one each.")),
    KEY("darkfield", TREE, darkfield, .keys = dataset_keys, .flags = PF_KEY_NULLABLE, .only = RAW,
        HELP("Subtracted first, down to 0; one for all frames, or one each.")),
    KEY("flatfield", TREE, flatfield, .keys = dataset_keys, .flags = PF_KEY_NULLABLE, .only = RAW,
        HELP("Then the frames are divided by this.")),
    KEY("normalisation", TREE, normalisation, .keys = monitor_keys, .only = RAW,
        HELP("Then each frame is scaled by the mean monitor value over its own.")),
    KEY("framefilter", TREE, framefilter, .keys = dataset_keys, .only = RAW,
        HELP("A frame is kept where this is above 0.")),
    KEY("frameorder", TREE, frameorder, .keys = order_keys, .only = RAW,
        HELP("Picks and orders frames.")),
    KEY("recorded_energy", TREE, recorded_energy, .keys = energy_keys, .only = RAW,
        HELP("Overrides `energy`.")),
    KEY("recorded_distance", TREE, recorded_distance, .keys = length_keys, .only = RAW,
        HELP("Overrides `distance`.")),
    KEY("recorded_psize", TREE, recorded_psize, .keys = length_keys, .only = RAW,
        HELP("Overrides `psize`.")),
    KEY("outer_index", INTEGER, outer_index, DEFAULT(0), AT_LEAST(0), .only = RAW,
        HELP("Which scan to take if the recorded energy has several values.")),
    KEY("padding", NUMBERS, padding, FROM(0, LARGEST_SIDE), .length = {4, 4}, .flags = PF_KEY_WHOLE,
        .only = RAW, HELP("Masked pixels added at the top, bottom, left and right; `center` counts them.")),
    KEY("electron_data", BOOL, electrons, DEFAULT(false), .only = RAW | ARRAYS,
        HELP("`energy` is the kinetic energy of electrons.")),
    KEY("semi_angle", REAL, semi_angle, UNIT(rad), FROM(0, 1), .flags = PF_KEY_ABOVE | PF_KEY_OURS,
        .only = RAW | ARRAYS,
        HELP("The electron probe's convergence semi-angle, in radians. It replaces `distance` and "
             "`psize`, through `disc_radius`, and implies `electron_data`.")),
    KEY("disc_radius", REAL, disc_radius, POSITIVE | PF_KEY_OURS, .only = RAW | ARRAYS,
        HELP("Of the bright-field disc, in the detector's pixels. If null, it is measured; and so is "
             "`center`, if that is left out.")),
    KEY("calibrate", SWITCH, calibrate, .flags = PF_KEY_OURS, .only = RAW | ARRAYS,
        HELP("Measure from electron frames what the config leaves out of `ellipticity`, `descan`, "
             "`counts_per_photon`, `orientation`, the scan's rotation, the defocus and the "
             "astigmatism. If null, the default recipe does so where `semi_angle` is given.")),
    KEY("ellipticity", TREE, ellipticity, .keys = ellipticity_keys, .flags = PF_KEY_OURS,
        .only = RAW | ARRAYS, HELP("Of the disc. The frames are resampled to make it round.")),
    KEY("descan", NUMBERS, descan, .length = {4, 4}, .flags = PF_KEY_OURS, .only = RAW | ARRAYS,
        HELP("How the disc moves with the probe, in pixels for each nanometre of the scan before "
             "its rotation: the row with y and with x, then the column with each. The frames are "
             "moved back.")),

    KEY("model", CHOICE, pattern, DEFAULT("round"), .only = SIMULATED,
        ONE_OF({"round", PF_ROUND_PATTERN}, {"spiral", PF_SPIRAL_PATTERN}, {"raster", PF_RASTER_PATTERN}),
        HELP("The scan's pattern. A raster has (round(√`num_frames`) + 1)² points.")),
    KEY("density", REAL, density, DEFAULT(0.2), FROM(0, 2), .flags = PF_KEY_ABOVE, .only = SIMULATED,
        HELP("The step, as a share of the frame's side.")),
    KEY("photons", REAL, photons, DEFAULT(1e8), FROM(0, 1e18), .flags = PF_KEY_ABOVE, .only = SIMULATED,
        HELP("In the probe.")),
    KEY("psf", REAL, psf, DEFAULT(0), FROM(0, WIDEST_BLUR), .only = SIMULATED,
        HELP("The detector's Gaussian blur, in pixels.")),
    KEY("add_poisson_noise", BOOL, poisson_noise, DEFAULT(true), .only = SIMULATED,
        HELP("Draw counts, rather than take their means.")),
    IGNORED("add_poisson_noise", .only = PTYD | RAW | ARRAYS, UNUSED_IN_PTYPY),
    IGNORED("block_wait_count", DEFAULT(0), .only = SIMULATED, HELP("a simulation is not delivered in blocks")),

    IGNORED("label", HELP("a scan is known by its label under `scans`")),
    IGNORED("min_frames", DEFAULT(1), HELP("frames are loaded as soon as they are there")),
    IGNORED("load_parallel", HELP("each rank always reads its own frames")),
    IGNORED("chunk_format", UNUSED_IN_PTYPY),
    IGNORED("experimentID", UNUSED_IN_PTYPY),
    IGNORED("version", UNUSED_IN_PTYPY),
    UNBUILT("positions_theory", HELP("positions given in the config")),
    END,
};
// clang-format on
