#include "core/scan.h"

#include "core/exchange.h"
#include "core/optics.h"

enum { SPLINE_REACH = 17 };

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
        !pf_set_grid(scan->pool, &scan->geometry, source) ||
        !pf_make_partition(scan->pool, &scan->geometry, scan->comm->size, reach, &scan->partition))
        return false;
    scan->band = scan->partition.bands[scan->comm->rank];
    describe_spaces(scan);

    scan->plan_spec = (pf_plan_spec){
        .side = side,
        .probe_modes = (int)config->coherence.probe_modes,
        .object_modes = (int)config->coherence.object_modes,
        .near_field = near_field,
        .fusion = device->kernels == PF_CUFFT_KERNELS  ? PF_NO_FUSION
                  : device->kernels == PF_LINE_KERNELS ? PF_LINE_FUSION
                                                       : PF_ANY_FUSION,
        .likelihood = scan->needs.likelihood,
        .threads = context->threads,
        .frames = pf_length(scan->band.frames),
    };
    scan->stream_spec = (pf_stream_spec){
        .frames = scan->plan_spec.frames,
        .area = (int64_t)side * side,
        .wave_bytes = scan->needs.waves
                          ? pf_space_bytes(&scan->probe.space) * config->coherence.object_modes
                          : 0,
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
        (scan->object.space.rows + 1) * (int64_t)sizeof(int64_t),
        frames * PF_SUM_ROWS * (int64_t)sizeof(double),
        scan->geometry.near_field ? scan->stream_spec.area * (int64_t)sizeof(pf_complex) : 0,
    };
}

int64_t pf_scan_field_bytes(const pf_scan *scan, bool on_gpu) {
    table_bytes tables = table_bytes_of(scan);
    return unknown_bytes(&scan->object.space, scan->needs.object_spares, on_gpu) +
           unknown_bytes(&scan->probe.space, scan->needs.probe_spares, on_gpu) + tables.corners +
           tables.row_starts + tables.sums + tables.transfer;
}

static void *upload(pf_device *device, const void *data, int64_t bytes) {
    void *copy = pf_device_alloc(device, PF_ON_DEVICE, bytes);
    pf_device_copy_now(device, copy, data, bytes);
    return copy;
}

static void make_model(pf_scan *scan) {
    const pf_geometry *geometry = &scan->geometry;
    pf_pool scratch = {.context = scan->comm->context};
    table_bytes bytes = table_bytes_of(scan);
    int64_t frames = scan->plan_spec.frames, rows = scan->object.space.rows;
    scan->corners = PF_NEW(scan->pool, pf_corner, frames);
    int64_t *row_starts = PF_NEW(&scratch, int64_t, rows + 1);
    pf_complex *transfer = pf_alloc(&scratch, bytes.transfer, 1);
    if (scan->corners && row_starts && transfer) {
        for (int64_t i = 0; i < frames; i++) {
            scan->corners[i] =
                geometry->corners[scan->partition.order[scan->band.frames.begin + i]];
            scan->corners[i].y -= (int32_t)scan->band.held.begin;
            row_starts[scan->corners[i].y + 1]++;
        }
        for (int64_t row = 0; row < rows; row++)
            row_starts[row + 1] += row_starts[row];
        if (geometry->near_field)
            pf_fill_transfer(geometry, geometry->distance_m, transfer);
    }
    scan->model = (pf_model){
        .side = geometry->side,
        .probe_modes = scan->plan_spec.probe_modes,
        .object_modes = scan->plan_spec.object_modes,
        .unit = geometry->near_field ? 1 : 1 / (float)geometry->side,
        .transfer = geometry->near_field ? upload(scan->device, transfer, bytes.transfer) : NULL,
        .probe = scan->probe.value.data,
        .object = scan->object.value.data,
        .rows = rows,
        .columns = scan->object.space.columns,
        .frames = frames,
        .corners = upload(scan->device, scan->corners, bytes.corners),
        .row_starts = upload(scan->device, row_starts, bytes.row_starts),
        .sums = pf_device_alloc(scan->device, PF_ON_DEVICE, bytes.sums),
    };
    scan->sums = pf_device_alloc(scan->device, PF_ON_HOST, bytes.sums);
    pf_pool_clear(&scratch);
}

bool pf_scan_allocate(pf_scan *scan, pf_device *device) {
    scan->device = device;
    allocate_unknown(&scan->object, device, scan->needs.object_spares);
    allocate_unknown(&scan->probe, device, scan->needs.probe_spares);
    make_model(scan);
    scan->plan = device->backend->make_plan(device, &scan->plan_spec);
    return pf_stream_open(&scan->stream, device, &scan->stream_spec);
}
