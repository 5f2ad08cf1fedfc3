/* Reconstructs frames that are already in memory: from_memory [RESULT.ptyr]
 *
 * The frames are made here, by the slow textbook transform: a soft spot scans a phase grating. */
#include <ptyforge.h>

#include <complex.h>
#include <math.h>
#include <stdio.h>

enum { SIDE = 16, HALF = SIDE / 2, STEPS = 6, FRAMES = STEPS * STEPS };

static const char config[] =
    "{\"scans\": {\"scan\": {\"data\": {\"energy\": 12.3984193, \"distance\": 1.6, \"psize\": "
    "1e-4},"
    "                        \"illumination\": {\"aperture\": {\"size\": 7e-7}}}},"
    " \"engines\": {\"dm\": {\"name\": \"DM\", \"numiter\": 30}, \"ml\": {\"name\": \"ML\"}}}";
static const double pixel_m = 1e-7; /* wavelength × distance / (side × psize) */

static float detect(int top, int left, int row, int column) {
    double complex sum = 0;
    for (int y = -HALF; y < HALF; y++)
        for (int x = -HALF; x < HALF; x++) {
            double phase = 0.5 * sin(0.7 * (top + y)) * cos(0.4 * (left + x));
            double turn = 2 * M_PI * (y * (row - HALF) + x * (column - HALF)) / SIDE;
            sum += 100 * cexp(-pow((y * y + x * x) / 12.0, 2) + I * (phase - turn)) / SIDE;
        }
    return (float)(cabs(sum) * cabs(sum));
}

static int show_progress(const ptyforge_progress *progress, void *user) {
    if (progress->iterations % 10 == 0)
        printf("%s, iteration %lld: photon error %.3g\n", progress->engine,
               (long long)progress->iteration, progress->errors[1]);
    return 0; /* anything else would cancel */
}

int main(int count, char **words) {
    static float counts[FRAMES][SIDE][SIDE];
    static double positions_m[FRAMES][2];
    for (int frame = 0; frame < FRAMES; frame++) {
        int top = 2 * (frame / STEPS) + frame % 2, left = 2 * (frame % STEPS) + frame % 5 / 3;
        positions_m[frame][0] = top * pixel_m;
        positions_m[frame][1] = left * pixel_m;
        for (int row = 0; row < SIDE; row++)
            for (int column = 0; column < SIDE; column++)
                counts[frame][row][column] = detect(top, left, row, column);
    }

    ptyforge *job = ptyforge_create(config);
    if (!job)
        return PTYFORGE_NO_RESOURCE;
    ptyforge_set_progress(job, show_progress, NULL);
    const void *object;
    int64_t shape[3];
    int failed = ptyforge_set_frames(job, "scan", counts, PTYFORGE_FLOAT32, FRAMES, SIDE, SIDE,
                                     *positions_m, NULL) ||
                 ptyforge_iterate(job, INT64_MAX) ||
                 ptyforge_get(job, "scan", PTYFORGE_OBJECT, &object, shape) ||
                 (count > 1 && ptyforge_save(job, words[1]));
    if (failed)
        fprintf(stderr, "%s\n", ptyforge_last_error(job));
    else
        printf("the object has %lld × %lld pixels\n", (long long)shape[1], (long long)shape[2]);
    ptyforge_destroy(job);
    return failed;
}
