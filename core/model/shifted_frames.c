#include "core/model/shifted_frames.h"

#include <stdlib.h>

enum { CELLS = PF_SHIFTS * PF_SHIFTS };

int64_t pf_shifted_frames_bytes(int64_t frames) {
    return (PF_MAX_ENTRIES + 1 + frames) * (int64_t)sizeof(int64_t) +
           frames * (int64_t)(sizeof(pf_corner) + sizeof(uint8_t) + sizeof(bool));
}

pf_shifted_frames pf_shifted_frames_in(void *array, int64_t frames) {
    pf_shifted_frames parts = {array};
    if (!array)
        return parts;
    parts.members = parts.starts + PF_MAX_ENTRIES + 1;
    parts.corners = (pf_corner *)(parts.members + frames);
    parts.entries = (uint8_t *)(parts.corners + frames);
    parts.jumps = (bool *)(parts.entries + frames);
    return parts;
}

/* An offset along one axis, as whole pixels and one of the table's shifts. */
typedef struct {
    int32_t pixels;
    int shift;
} split_offset;

/* The pixels are rounded as a position is to its corner. */
static split_offset split(double offset) {
    enum { BIAS = 1 << 16 }; /* more than any offset, so that truncating rounds down */
    int32_t pixels = (int32_t)(offset + (BIAS + 0.5 + 1e-5)) - BIAS;
    return (split_offset){pixels, (int)((offset - pixels + 0.5) * PF_SHIFTS)};
}

/* Moves the corners, and leaves each frame's cell in the grid of shifts in place of its entry. */
static void move_corners(pf_placement *placement, int64_t frames, const pf_offset *offsets,
                         int64_t counts[CELLS]) {
    pf_shifted_frames shifted = placement->shifted;
    int64_t slack = 0;
    bool has_jumps = false, displaced = false;
    for (int64_t i = 0; i < frames; i++) {
        split_offset down = split(offsets[i].of[0]), across = split(offsets[i].of[1]);
        int32_t y = down.pixels, x = across.pixels;
        int cell = across.shift * PF_SHIFTS + down.shift;
        pf_corner corner = {placement->corners[i].y + y, placement->corners[i].x + x};
        shifted.jumps[i] = (corner.y != shifted.corners[i].y) | (corner.x != shifted.corners[i].x);
        shifted.corners[i] = corner;
        shifted.entries[i] = (uint8_t)cell;
        counts[cell]++;
        has_jumps |= shifted.jumps[i];
        displaced |= (y | x | (cell - CELLS / 2)) != 0;
        slack = PF_MAX(slack, abs(y));
    }
    placement->has_jumps = has_jumps;
    placement->displaced = displaced;
    placement->row_slack = slack;
}

/* A cell deals its frames in turn to its entries, so each of those covers the whole scan. */
static void deal_frames(pf_placement *placement, int64_t frames, const int64_t counts[CELLS]) {
    pf_shifted_frames shifted = placement->shifted;
    int64_t limit = PF_MAX(pf_ceil_div(frames, PF_MIN_ENTRIES), 1), ends[PF_MAX_ENTRIES];
    int firsts[CELLS + 1] = {0}, turns[CELLS], entry = 0;
    shifted.starts[0] = 0;
    for (int cell = 0; cell < CELLS; firsts[++cell] = entry) {
        int64_t parts = pf_ceil_div(counts[cell], limit);
        turns[cell] = entry;
        for (int64_t part = 0; part < parts; part++, entry++) {
            ends[entry] = shifted.starts[entry];
            shifted.starts[entry + 1] = ends[entry] + pf_ceil_div(counts[cell] - part, parts);
            placement->shifts.along_y[entry] = (uint8_t)(cell % PF_SHIFTS);
        }
        placement->shifts.starts[cell / PF_SHIFTS + 1] = (uint8_t)entry;
    }
    for (int64_t i = 0; i < frames; i++) {
        int cell = shifted.entries[i], own = turns[cell];
        turns[cell] = own + 1 < firsts[cell + 1] ? own + 1 : firsts[cell];
        shifted.entries[i] = (uint8_t)own;
        shifted.members[ends[own]++] = i;
    }
}

void pf_place_shifted_frames(pf_forward *model, const pf_offset *offsets) {
    pf_placement *placement = &model->placement;
    int64_t frames = model->data->local.count, counts[CELLS] = {0};
    move_corners(placement, frames, offsets, counts);
    deal_frames(placement, frames, counts);
    pf_device_copy_now(model->pipeline.device, placement->shifted_on_device.starts,
                       placement->shifted.starts,
                       pf_shifted_frames_bytes(pf_frame_room(model->data)));
}

pf_model pf_view_with_table(const pf_forward *model) {
    const pf_shifted_frames *frames = &model->placement.shifted_on_device;
    pf_model view = model->view;
    view.probe = model->pipeline.table_probes;
    view.corners = frames->corners;
    view.row_slack = model->placement.row_slack;
    view.table = (pf_probe_table){pf_entry_count(&model->placement.shifts),
                                  frames->entries,
                                  frames->members,
                                  frames->starts,
                                  model->pipeline.table_sums,
                                  model->pipeline.table_illuminations};
    return view;
}
