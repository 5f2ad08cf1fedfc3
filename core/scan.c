#include "core/scan.h"

#include "core/exchange.h"
#include "core/optics.h"
#include "core/patches.h"
#include "core/positions.h"

enum { SPLINE_REACH = 17, FEWEST_GROUP_FRAMES = 4 };

static void describe_spaces(pf_scan *scan) {
    const pf_coherence_config *modes = &scan->config->coherence;
    const pf_band *band = &scan->band;
    int side = scan->geometry.side;
    scan->object.space = (pf_space){
        .comm = scan->comm,
        .planes = modes->object_modes,
        .rows = pf_length(band->held),
        .columns = scan->geometry.extent[1],
        .owned = {band->owned.begin - band->held.begin, band->owned.end - band->held.begin},
        .bands = scan->partition.bands,
    };
    scan->probe.space = (pf_space){
        .comm = scan->comm,
        .planes = modes->probe_modes,
        .rows = side,
        .columns = side,
        .owned = {0, scan->comm->rank == 0 ? side : 0},
    };
    scan->background.space = scan->probe.space;
    scan->background.space.planes = 1;
    int64_t cells = pf_ceil_div(scan->geometry.extent[0], pf_cell_size(scan));
    scan->coarse.space = (pf_space){
        .comm = scan->comm,
        .planes = 1,
        .rows = cells,
        .columns = pf_ceil_div(scan->geometry.extent[1], pf_cell_size(scan)),
        .owned = {0, scan->comm->rank == 0 ? cells : 0},
    };
}

static int64_t frame_wave_bytes(const pf_scan *scan) {
    return pf_space_bytes(&scan->probe.space) * scan->object.space.planes;
}

bool pf_scan_survey(pf_scan *scan, pf_source *source, const pf_device_config *device) {
    const pf_scan_config *config = scan->config;
    pf_context *context = scan->comm->context;
    scan->source = source;
    scan->id = pf_format(scan->pool, "S%s%s", config->is.label,
                         config->model == PF_VANILLA_SCAN ? "" : "G00");
    if (source && source->object_pixel_m > 0)
        pf_scale_to_pixel(&source->settings, source->object_pixel_m,
                          (int)PF_MIN(source->shape[0], source->shape[1]));
    if (!source || !pf_complete_settings(context, &source->settings, true))
        return false;
    if (!pf_make_recipe(scan->comm, source, &scan->recipe))
        return false;

    int side = scan->recipe.side;
    bool near_field = config->propagation == PF_NEAR_FIELD;
    int64_t reach = PF_MAX(scan->needs.reach, scan->needs.recenters ? side / 2 + SPLINE_REACH : 0);
    pf_set_optics(&scan->geometry, &source->settings, side, near_field);
    int64_t modes = config->coherence.probe_modes * config->coherence.object_modes;
    if (!pf_check_waves(context, source->frames, modes, side) ||
        !pf_set_grid(scan->pool, &scan->geometry, source))
        return false;
    pf_add_margin(scan);
    int groups = (int)PF_MAX(PF_MIN(scan->needs.groups, source->frames / FEWEST_GROUP_FRAMES), 1);
    if (!pf_make_partition(scan->pool, &scan->geometry, scan->comm->size, reach,
                           &scan->partition) ||
        !pf_make_groups(scan->pool, &scan->geometry, scan->comm->rank, groups, &scan->partition))
        return false;
    scan->band = scan->partition.bands[scan->comm->rank];
    describe_spaces(scan);

    scan->plan_spec = (pf_plan_spec){
        .side = side,
        .probe_modes = (int)config->coherence.probe_modes,
        .object_modes = (int)config->coherence.object_modes,
        .near_field = near_field,
        .fusion = device->kernels == PF_CUFFT_KERNELS || scan->needs.background ? PF_NO_FUSION
                  : device->kernels == PF_LINE_KERNELS                          ? PF_LINE_FUSION
                                                                                : PF_ANY_FUSION,
        .likelihood = scan->needs.likelihood,
        .threads = context->threads,
        .frames = pf_length(scan->band.frames),
    };
    scan->stream_spec = (pf_stream_spec){
        .frames = scan->plan_spec.frames,
        .area = (int64_t)side * side,
        .wave_bytes = scan->needs.waves ? frame_wave_bytes(scan) : 0,
    };
    return true;
}

static int64_t weight_bytes(const pf_space *space) {
    return space->rows * space->columns * (int64_t)sizeof(float);
}

static int64_t unknown_bytes(const pf_space *space, int spares, bool on_gpu) {
    return (3 + spares) * pf_space_bytes(space) + weight_bytes(space) +
           pf_exchange_needs(space, on_gpu).inbox + PF_MOST_TAPS * (int64_t)sizeof(float);
}

static void allocate_unknown(pf_unknown *unknown, pf_device *device, int spares) {
    pf_space *space = &unknown->space;
    space->device = device;
    space->taps = pf_device_alloc(device, PF_ON_DEVICE, PF_MOST_TAPS * sizeof(float));
    pf_exchange_open(space);
    pf_field *fields[] = {&unknown->value,     &unknown->before,    &unknown->sum,
                          &unknown->spares[0], &unknown->spares[1], &unknown->spares[2]};
    for (int i = 0; i < 3 + spares && i < PF_COUNT(fields); i++)
        *fields[i] =
            (pf_field){pf_device_alloc(device, PF_ON_DEVICE, pf_space_bytes(space)), space};
    unknown->weight = pf_device_alloc(device, PF_ON_DEVICE, weight_bytes(space));
}

typedef struct {
    int64_t corners, row_starts, sums, transfer;
} table_bytes;

static table_bytes table_bytes_of(const pf_scan *scan) {
    int64_t frames = scan->plan_spec.frames;
    return (table_bytes){
        frames * (int64_t)sizeof(pf_corner),
        scan->partition.groups * (scan->object.space.rows + 1) * (int64_t)sizeof(int64_t),
        frames * PF_SUM_ROWS * (int64_t)sizeof(double),
        scan->geometry.near_field ? scan->stream_spec.area * (int64_t)sizeof(pf_complex) : 0,
    };
}

int64_t pf_scan_field_bytes(const pf_scan *scan, bool on_gpu) {
    table_bytes tables = table_bytes_of(scan);
    return unknown_bytes(&scan->object.space, scan->needs.object_spares, on_gpu) +
           unknown_bytes(&scan->probe.space, scan->needs.probe_spares, on_gpu) + tables.corners +
           tables.row_starts + tables.sums + tables.transfer + pf_positions_bytes(scan) +
           (scan->needs.background ? unknown_bytes(&scan->background.space, 0, on_gpu) : 0) +
           (scan->needs.coarse ? unknown_bytes(&scan->coarse.space, 1, on_gpu) : 0) +
           (scan->needs.single_frames ? 2 * frame_wave_bytes(scan) : 0);
}

static int64_t response_bytes(const pf_scan *scan, int64_t batch) {
    return scan->needs.background ? batch * pf_space_bytes(&scan->background.space) : 0;
}

int64_t pf_scan_batch_bytes(const pf_scan *scan, int64_t batch) {
    return pf_patches_bytes(scan, batch) + response_bytes(scan, batch);
}

int pf_scan_unknowns(pf_scan *scan, pf_unknown *unknowns[PF_MOST_UNKNOWNS]) {
    unknowns[0] = &scan->object;
    unknowns[1] = &scan->probe;
    unknowns[2] = &scan->background;
    return scan->needs.background ? 3 : 2;
}

/* Each group has a table of its own. */
static void count_row_starts(const pf_scan *scan, int64_t *starts) {
    const int64_t *groups = scan->partition.group_starts;
    int64_t rows = scan->object.space.rows;
    for (int group = 0; group < scan->partition.groups; group++, starts += rows + 1) {
        starts[0] = groups[group];
        for (int64_t i = groups[group]; i < groups[group + 1]; i++)
            starts[scan->corners[i].y + 1]++;
        for (int64_t row = 0; row < rows; row++)
            starts[row + 1] += starts[row];
    }
}

static void make_model(pf_scan *scan) {
    const pf_geometry *geometry = &scan->geometry;
    pf_pool scratch = {.context = scan->comm->context};
    table_bytes bytes = table_bytes_of(scan);
    int64_t frames = scan->plan_spec.frames, rows = scan->object.space.rows;
    scan->corners = PF_NEW(scan->pool, pf_corner, frames);
    int64_t *row_starts = pf_alloc(&scratch, bytes.row_starts, 1);
    pf_complex *transfer = pf_alloc(&scratch, bytes.transfer, 1);
    if (scan->corners && row_starts && transfer) {
        for (int64_t i = 0; i < frames; i++) {
            scan->corners[i] = geometry->corners[pf_frame_number(scan, i)];
            scan->corners[i].y -= (int32_t)scan->band.held.begin;
        }
        count_row_starts(scan, row_starts);
        if (geometry->near_field)
            pf_fill_transfer(geometry, geometry->distance_m, transfer);
    }
    scan->model = (pf_model){
        .side = geometry->side,
        .probe_modes = scan->plan_spec.probe_modes,
        .object_modes = scan->plan_spec.object_modes,
        .unit = geometry->near_field ? 1 : 1 / (float)geometry->side,
        .transfer =
            geometry->near_field ? pf_device_upload(scan->device, transfer, bytes.transfer) : NULL,
        .probe = scan->probe.value.data,
        .object = scan->object.value.data,
        .rows = rows,
        .columns = scan->object.space.columns,
        .frames = frames,
        .corners = pf_device_upload(scan->device, scan->corners, bytes.corners),
        .row_starts = pf_device_upload(scan->device, row_starts, bytes.row_starts),
        .sums = pf_device_alloc(scan->device, PF_ON_DEVICE, bytes.sums),
    };
    scan->sums = pf_device_alloc(scan->device, PF_ON_HOST, bytes.sums);
    pf_pool_clear(&scratch);
}

bool pf_scan_allocate(pf_scan *scan, pf_device *device) {
    scan->device = device;
    allocate_unknown(&scan->object, device, scan->needs.object_spares);
    allocate_unknown(&scan->probe, device, scan->needs.probe_spares);
    if (scan->needs.background) {
        allocate_unknown(&scan->background, device, 0);
        pf_field_clear(scan->background.value);
        scan->responses =
            pf_device_alloc(device, PF_ON_DEVICE, response_bytes(scan, scan->plan_spec.batch));
    }
    if (scan->needs.coarse)
        allocate_unknown(&scan->coarse, device, 1);
    if (scan->needs.single_frames)
        scan->frame_waves = pf_device_alloc(device, PF_ON_DEVICE, 2 * frame_wave_bytes(scan));
    make_model(scan);
    pf_positions_open(scan);
    pf_patches_open(scan);
    scan->plan = device->backend->make_plan(device, &scan->plan_spec);
    return pf_stream_open(&scan->stream, device, &scan->stream_spec);
}

int64_t pf_rolled_pixel(const pf_scan *scan, int64_t pixel) {
    int64_t side = scan->geometry.side;
    const int *center = scan->recipe.center;
    if (scan->geometry.near_field)
        return pixel;
    return pf_wrap(pixel / side - center[0], side) * side + pf_wrap(pixel - center[1], side);
}

pf_plain_optics pf_plain_optics_of(const pf_scan *scan) {
    const pf_geometry *geometry = &scan->geometry;
    const pf_data_config *settings = &scan->source->settings;
    pf_plain_optics optics = {settings->electrons ? PF_KEV_METRES / geometry->wavelength_m
                                                  : geometry->energy_kev};
    for (int axis = 0; axis < 2; axis++)
        optics.pixel_m[axis] = geometry->near_field ? geometry->pixel_m[axis]
                                                    : settings->pixel_m[axis] * scan->recipe.rebin;
    return optics;
}
