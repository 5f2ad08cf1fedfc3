#include "io/formats.h"

#include "base/text.h"
#include "io/units.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

/* A pixel with any of these bits in its mask is bad. CXI's 0x1000 only says "has signal". */
#define CXI_BAD_BITS (~UINT32_C(0x1000))
#define NEXUS_BAD_BITS UINT32_C(0xffff)
#define CXI_DETECTOR "entry_1/instrument_1/detector_1/"
#define EIGER_DETECTOR "entry/instrument/detector/"
#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
    pf_pool *pool;
    hid_t file;
    const char *path;
    pf_data_config *settings;
    pf_findings *found;
} reader;

static const char *first_of(const reader *in, const char *const *keys) {
    while (*keys && !pf_h5_exists(in->file, *keys))
        keys++;
    return *keys;
}

static double *values_of(const reader *in, const char *key, pf_dataset *table) {
    if (!key || !pf_h5_exists(in->file, key) ||
        !pf_dataset_open(in->pool, in->file, in->path, key, table))
        return NULL;
    return pf_dataset_take_reals(in->pool, table);
}

static double number_at(const reader *in, const char *key) {
    pf_dataset table;
    const double *values = values_of(in, key, &table);
    return values ? values[0] : NAN;
}

static double factor_of(const reader *in, const char *key, pf_dimension dimension, double usual) {
    return pf_stated_factor(in->pool, in->file, in->path, key, dimension, usual);
}

/* Sets what the config has left unset, from the first of the keys that the file has. */
static void take(const reader *in, double *setting, pf_dimension dimension, double usual_factor,
                 const char *const *keys) {
    const char *key = isnan(*setting) ? first_of(in, keys) : NULL;
    if (key)
        *setting = number_at(in, key) * factor_of(in, key, dimension, usual_factor);
}

/* The energy of a photon of that wavelength gives the right geometry for any particle. */
static void take_wavelength(const reader *in, double usual_factor, const char *const *keys) {
    double wavelength_m = NAN;
    if (!isnan(in->settings->energy_kev))
        return;
    take(in, &wavelength_m, PF_LENGTH, usual_factor, keys);
    in->settings->energy_kev = PF_KEV_METRES / wavelength_m;
    in->settings->electrons &= isnan(wavelength_m);
}

static void take_dataset(const reader *in, pf_dataset_config *setting, uint32_t bad_bits,
                         const char *const *keys) {
    const char *key =
        setting->key || setting->presence == PF_SWITCHED_OFF ? NULL : first_of(in, keys);
    if (key)
        *setting = (pf_dataset_config){PF_GIVEN,
                                       in->path,
                                       pf_format(in->pool, "%s", key),
                                       .invert = bad_bits != 0,
                                       .bad_bits = bad_bits,
                                       .sigma = setting->sigma};
}

/* Pixel sizes, and the beam's centre in pixels or as a length, as NeXus has them. */
static void take_detector(const reader *in, const char *detector, bool center_in_pixels) {
    for (int axis = 0; axis < 2; axis++) {
        char letter = axis ? 'x' : 'y';
        take(in, &in->settings->pixel_m[axis], PF_LENGTH, 1,
             KEYS(pf_format(in->pool, "%s%c_pixel_size", detector, letter)));
        const char *key = pf_format(in->pool, "%sbeam_center_%c", detector, letter);
        const char *unit = pf_units_of(in->pool, in->file, key);
        bool in_pixels = unit ? isnan(pf_unit_factor(unit, PF_LENGTH)) : center_in_pixels;
        in->found->center[axis] =
            number_at(in, key) *
            (in_pixels ? 1 : factor_of(in, key, PF_LENGTH, 1) / in->settings->pixel_m[axis]);
    }
}

/* A table of lengths with a known number of columns, whichever way round it is stored. */
typedef struct {
    const double *values;
    int64_t rows, row_stride, column_stride;
    double factor;
} matrix;

static matrix matrix_at(const reader *in, const char *key, int64_t width) {
    pf_dataset table;
    const double *values = values_of(in, key, &table);
    if (!values)
        return (matrix){0};
    double factor = factor_of(in, key, PF_LENGTH, 1);
    if (table.rank >= 1 && table.shape[table.rank - 1] == width)
        return (matrix){values, table.size / width, width, 1, factor};
    if (table.rank == 2 && table.shape[0] == width)
        return (matrix){values, table.shape[1], 1, table.shape[1], factor};
    pf_fail(in->pool->context, PF_BAD_DATA, "%s has the shape %s, but must have %lld columns",
            table.name, pf_dataset_shape(in->pool, &table), (long long)width);
    return (matrix){0};
}

static double cell(matrix from, int64_t row, int64_t column) {
    return from.factor * from.values[row * from.row_stride + column * from.column_stride];
}

/* The beam moves over the sample against its translation, and the object's axes are the detector's.
 */
static void take_cxi_geometry(const reader *in) {
    matrix moves =
        matrix_at(in,
                  first_of(in, KEYS("entry_1/sample_1/geometry_1/translation",
                                    "entry_1/data_1/translation", CXI_DETECTOR "translation")),
                  3);
    matrix basis = matrix_at(in, CXI_DETECTOR "basis_vectors", 3);
    matrix corner = matrix_at(in, CXI_DETECTOR "corner_position", 3);
    if (moves.values)
        pf_new_coordinates(in->pool, "of the translation", moves.rows, in->found->positions);
    for (int axis = 0; axis < 2 && pf_ok(in->pool->context); axis++) {
        double step[3] = {-axis, axis - 1, 0};
        for (int i = 0; basis.rows == 2 && i < 3; i++)
            step[i] = cell(basis, axis, i);
        double length = sqrt(step[0] * step[0] + step[1] * step[1] + step[2] * step[2]), offset = 0;
        for (int i = 0; i < 3; i++) {
            offset -= corner.values ? cell(corner, 0, i) * step[i] / length : NAN;
            for (int64_t frame = 0; frame < moves.rows; frame++)
                in->found->positions[axis].values[frame] -=
                    cell(moves, frame, i) * step[i] / length;
        }
        if (isnan(in->found->center[axis])) /* the corner is half a pixel before pixel 0 */
            in->found->center[axis] =
                offset / (basis.rows == 2 ? length : in->settings->pixel_m[axis]) - 0.5;
    }
}

/* Two datasets, as if the config had named them. */
static void take_positions(const reader *in, const char *path, const char *slow, const char *fast) {
    pf_positions_config *positions = &in->settings->positions;
    if (positions->file || in->found->positions[0].values || !slow || !fast)
        return;
    positions->file = path;
    positions->keys[0] = positions->keys[0] ? positions->keys[0] : slow;
    positions->keys[1] = positions->keys[1] ? positions->keys[1] : fast;
}

static void read_cxi(const reader *in, bool nexus) {
    pf_data_config *settings = in->settings;
    take_dataset(in, &settings->intensities, 0,
                 nexus ? KEYS(CXI_DETECTOR "data", "entry_1/data/data", "entry_1/data_1/data")
                       : KEYS("entry_1/data_1/data", CXI_DETECTOR "data"));
    if (nexus) /* where the source's energy is the storage ring's */
        take(in, &settings->energy_kev, PF_ENERGY, 1e-3,
             KEYS("entry_1/instrument_1/beam_1/energy",
                  "entry_1/instrument_1/beam_1/incident_beam_energy"));
    else
        take(in, &settings->energy_kev, PF_ENERGY, PF_KEV_PER_JOULE,
             KEYS("entry_1/instrument_1/source_1/energy"));
    take_wavelength(in, 1, KEYS("entry_1/instrument_1/source_1/wavelength"));
    take(in, &settings->distance_m, PF_LENGTH, 1, KEYS(CXI_DETECTOR "distance"));
    take_detector(in, CXI_DETECTOR, false);
    take_cxi_geometry(in);
    take_positions(in, in->path,
                   first_of(in, KEYS("entry_1/sample_1/transformations/y", "entry_1/data/y")),
                   first_of(in, KEYS("entry_1/sample_1/transformations/x", "entry_1/data/x")));
    take_dataset(in, &settings->mask, NEXUS_BAD_BITS, KEYS(CXI_DETECTOR "pixel_mask"));
    take_dataset(in, &settings->mask, CXI_BAD_BITS, KEYS(CXI_DETECTOR "mask"));
    pf_dataset_config dark = settings->darkfield;
    take_dataset(in, &dark, 0, KEYS(CXI_DETECTOR "data_dark", CXI_DETECTOR "darkfield"));
    dark.averaged = !settings->darkfield.key;
    settings->darkfield = dark;
    take_dataset(in, &settings->flatfield, 0, KEYS(CXI_DETECTOR "flatfield"));
}

/* What NeXus files of many beamlines have in common with an Eiger's. */
static void read_nexus_instrument(const reader *in) {
    take(in, &in->settings->energy_kev, PF_ENERGY, 1e-3,
         KEYS(EIGER_DETECTOR "detectorSpecific/photon_energy"));
    take_wavelength(in, 1e-10, KEYS("entry/instrument/beam/incident_wavelength"));
    take(in, &in->settings->distance_m, PF_LENGTH, 1,
         KEYS(EIGER_DETECTOR "detector_distance", EIGER_DETECTOR "distance"));
    take_detector(in, EIGER_DETECTOR, true);
    take_dataset(in, &in->settings->mask, NEXUS_BAD_BITS,
                 KEYS(EIGER_DETECTOR "detectorSpecific/pixel_mask", EIGER_DETECTOR "pixel_mask"));
}

static void read_eiger(const reader *in) {
    const char *const *names = pf_h5_members(in->pool, in->file, "entry/data");
    int64_t count = 0;
    while (names[count])
        count++;
    const char **keys = PF_NEW(in->pool, const char *, count + 1), **next = keys;
    for (; keys && *names; names++)
        if (strncmp(*names, "data_", 5) == 0)
            *next++ = pf_format(in->pool, "entry/data/%s", *names);
    if (keys && !in->settings->intensities.key) {
        in->settings->intensities = (pf_dataset_config){PF_GIVEN, in->path, keys[0]};
        in->found->more_frames = keys + 1;
    }
    /* The detector makes its links before their files, and may make more than it comes to need. */
    double planned = number_at(in, EIGER_DETECTOR "detectorSpecific/nimages") *
                     number_at(in, EIGER_DETECTOR "detectorSpecific/ntrigger");
    in->found->planned_frames = planned >= 1 && planned < 1e15 ? (int64_t)planned : 0;
    read_nexus_instrument(in);
}

static void read_ptylab(const reader *in) {
    pf_data_config *settings = in->settings;
    if (!pf_h5_exists(in->file, "zo") && pf_h5_exists(in->file, "zled"))
        pf_fail(in->pool->context, PF_BAD_DATA,
                "%s is Fourier ptychography, which is another problem", in->path);
    take_dataset(in, &settings->intensities, 0, KEYS("ptychogram"));
    take_wavelength(in, 1, KEYS("wavelength"));
    take(in, &settings->distance_m, PF_LENGTH, 1, KEYS("zo"));
    matrix encoder = matrix_at(in, "encoder", 2);
    if (encoder.values)
        pf_new_coordinates(in->pool, "of the encoder", encoder.rows, in->found->positions);
    for (int axis = 0; axis < 2 && pf_ok(in->pool->context); axis++) {
        take(in, &settings->pixel_m[axis], PF_LENGTH, 1, KEYS("dxd"));
        for (int64_t frame = 0; frame < encoder.rows; frame++)
            in->found->positions[axis].values[frame] = cell(encoder, frame, axis);
    }
    double orientation = number_at(in, "orientation");
    if (settings->orientation == PF_UNSET && orientation >= 0 && orientation <= 7)
        settings->orientation = (int64_t)orientation;
}

static double attribute_of(const reader *in, const char *key, const char *name) {
    double value = NAN;
    hid_t attribute = H5Aopen_by_name(in->file, key, name, H5P_DEFAULT, H5P_DEFAULT),
          space = H5Aget_space(attribute);
    if (H5Sget_simple_extent_npoints(space) == 1)
        H5Aread(attribute, H5T_NATIVE_DOUBLE, &value);
    pf_h5_close(space);
    pf_h5_close(attribute);
    return value;
}

/* Ptychodus and Pty-Chi use the same endings. */
const char *pf_other_of_pair(pf_pool *pool, hid_t file, const char *path) {
    const char *ending = strrchr(path, '.'), *suffix = strrchr(path, '_');
    bool has_frames = pf_h5_exists(file, "dp");
    if (!has_frames && !pf_h5_exists(file, "ppX") && !pf_h5_exists(file, "probe_position_x_m"))
        return NULL;
    return pf_format(pool, "%.*s_%s%s", suffix ? (int)(suffix - path) : 0, path,
                     has_frames ? "para" : "dp", ending ? ending : "");
}

/* Either file of a pair may be named. */
static void read_pair(const reader *given, const char *other) {
    pf_pool *pool = given->pool;
    pf_data_config *settings = given->settings;
    bool has_frames = pf_h5_exists(given->file, "dp");
    reader in = *given;
    in.path = has_frames ? other : given->path;
    if (!settings->intensities.key)
        settings->intensities =
            (pf_dataset_config){PF_GIVEN, has_frames ? given->path : other, "dp"};
    if (access(in.path, F_OK) != 0) /* electron data often come without */
        return;
    in.file = pf_h5_open_file(pool, in.path);
    take_positions(&in, in.path, first_of(&in, KEYS("ppY", "probe_position_y_m")),
                   first_of(&in, KEYS("ppX", "probe_position_x_m")));
    take_wavelength(&in, 1, KEYS("lambda"));
    if (isnan(settings->energy_kev))
        settings->energy_kev = attribute_of(&in, "/", "probe_energy_eV") / 1000;
    if (isnan(settings->distance_m))
        settings->distance_m = attribute_of(&in, "/", "detector_object_distance_m");
    double pixel_m = attribute_of(&in, "object", "pixel_height_m");
    take(&in, &pixel_m, PF_LENGTH, 1, KEYS("dx"));
    in.found->object_pixel_m = pixel_m > 0 ? pixel_m : 0;
    pf_h5_close(in.file);
}

static void read_plain(const reader *in) {
    pf_dataset_config *frames = &in->settings->intensities;
    take_dataset(in, frames, 0,
                 KEYS("entry/data/data", "exchange/data", "entry/data/eiger_4",
                      "entry/measurement/eiger1m/frames", "entry/measurement/Eiger/data",
                      "entry/instrument/Eiger/data"));
    if (!frames->key)
        *frames = (pf_dataset_config){PF_GIVEN, in->path, pf_h5_largest_stack(in->pool, in->file)};
    if (!frames->key)
        pf_fail(in->pool->context, PF_BAD_DATA,
                "%s has no dataset of three or more dimensions to take as frames", in->path);
    take_positions(in, in->path, first_of(in, KEYS("entry/data/y")),
                   first_of(in, KEYS("entry/data/x")));
    read_nexus_instrument(in);
}

const char *pf_recognize(pf_pool *pool, hid_t file, pf_data_config *settings,
                         pf_findings *findings) {
    const reader in = {pool, file, settings->file, settings, findings};
    hid_t definition = H5Dopen2(file, "entry_1/definition", H5P_DEFAULT);
    const char *defined = pf_h5_text(pool, definition, NULL), *format = "plain HDF5";
    pf_h5_close(definition);
    const char *other = pf_other_of_pair(pool, file, in.path);
    /* NXcxi_ptycho may have CXI's mark too. */
    bool nexus = defined && strcmp(defined, "NXcxi_ptycho") == 0;
    if (nexus || first_of(&in, KEYS("cxi_version", "entry_1/data_1"))) {
        format = nexus ? "NXcxi_ptycho" : "CXI";
        read_cxi(&in, nexus);
    } else if (pf_h5_exists(file, "entry/data") &&
               H5Lexists(file, "entry/data/data_000001", H5P_DEFAULT) > 0) {
        format = "an Eiger master file";
        read_eiger(&in);
    } else if (pf_h5_exists(file, "ptychogram")) {
        format = "PtyLab";
        read_ptylab(&in);
    } else if (other) {
        format = "one of a fold_slice pair";
        read_pair(&in, other);
    } else {
        read_plain(&in);
    }
    return pf_ok(pool->context) ? format : NULL;
}
