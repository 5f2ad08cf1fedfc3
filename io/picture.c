#include "io/picture.h"

#include "base/path.h"

#include <complex.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { PANEL = 512, GAP = 8, WIDTH = 3 * PANEL + 4 * GAP, HEIGHT = PANEL + 2 * GAP };

typedef struct {
    unsigned char red, green, blue;
} color;

/* A part of an image's first plane, scaled to fit a panel. */
typedef struct {
    int rows, columns;
    double complex pixels[PANEL * PANEL];
} panel;

static double complex value_at(const pf_image *image, int64_t y, int64_t x) {
    pf_complex z = image->data[y * image->columns + x];
    return isfinite(pf_norm(z)) ? z.re + I * z.im : 0;
}

/* The part of a span that a round scan covers too. Scales are taken from there, as the object is
 * noise wherever it was barely lit. */
static pf_range middle_of(pf_range span) {
    int64_t margin = pf_length(span) * 15 / 100;
    return (pf_range){span.begin + margin, span.end - margin};
}

/* The mean step in phase along each axis: a ramp that the data cannot determine. */
static void find_ramp(const pf_image *image, const pf_range part[2], double ramp[2]) {
    pf_range rows = middle_of(part[0]), columns = middle_of(part[1]);
    double complex down = 0, right = 0;
    for (int64_t y = rows.begin; y + 1 < rows.end; y++)
        for (int64_t x = columns.begin; x + 1 < columns.end; x++) {
            down += value_at(image, y + 1, x) * conj(value_at(image, y, x));
            right += value_at(image, y, x + 1) * conj(value_at(image, y, x));
        }
    ramp[0] = carg(down);
    ramp[1] = carg(right);
}

static bool is_in_middle(const panel *of, int index) {
    pf_range rows = middle_of((pf_range){0, of->rows}),
             columns = middle_of((pf_range){0, of->columns});
    int row = index / of->columns, column = index % of->columns;
    return row >= rows.begin && row < rows.end && column >= columns.begin && column < columns.end;
}

static void sample(const pf_image *image, const pf_range part[2], panel *out) {
    double ramp[2], step = (double)PF_MAX(pf_length(part[0]), pf_length(part[1])) / PANEL;
    find_ramp(image, part, ramp);
    out->rows = (int)PF_MAX((double)pf_length(part[0]) / step, 1);
    out->columns = (int)PF_MAX((double)pf_length(part[1]) / step, 1);
    double complex mean = 0;
    for (int i = 0; i < out->rows * out->columns; i++) {
        int row = i / out->columns, column = i % out->columns;
        int64_t y = part[0].begin + (int64_t)(row * step),
                x = part[1].begin + (int64_t)(column * step);
        out->pixels[i] =
            value_at(image, y, x) * cexp(-I * (ramp[0] * (double)y + ramp[1] * (double)x));
        mean += is_in_middle(out, i) ? out->pixels[i] : 0;
    }
    for (int i = 0; i < out->rows * out->columns; i++)
        out->pixels[i] *= cexp(-I * carg(mean));
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The range of a quantity, less the half percent at either end. */
static void find_range(const panel *from, double (*quantity)(double complex), double *sorted,
                       double range[2]) {
    int count = 0;
    for (int i = 0; i < from->rows * from->columns; i++)
        if (is_in_middle(from, i))
            sorted[count++] = quantity(from->pixels[i]);
    qsort(sorted, (size_t)count, sizeof *sorted, ascending);
    range[0] = sorted[count / 200];
    range[1] = fmax(sorted[count - 1 - count / 200], range[0] + 1e-12);
}

static unsigned char level(double share) {
    return (unsigned char)lround(255 * fmin(fmax(share, 0), 1));
}

static void draw(color *canvas, int slot, const panel *from, double (*quantity)(double complex),
                 bool with_hue, double *scratch) {
    double range[2];
    find_range(from, quantity, scratch, range);
    canvas += (GAP + (PANEL - from->rows) / 2) * WIDTH + GAP + slot * (PANEL + GAP) +
              (PANEL - from->columns) / 2;
    for (int i = 0; i < from->rows * from->columns; i++) {
        double light = (quantity(from->pixels[i]) - range[0]) / (range[1] - range[0]), tint[3];
        for (int channel = 0; channel < 3; channel++)
            tint[channel] =
                with_hue ? 0.6 + 0.4 * cos(carg(from->pixels[i]) - channel * 2 * M_PI / 3) : 1;
        canvas[i / from->columns * WIDTH + i % from->columns] =
            (color){level(light * tint[0]), level(light * tint[1]), level(light * tint[2])};
    }
}

/* What the probe's centre passed over; at least a quarter of a frame. */
static pf_range scanned(int64_t extent, int64_t side) {
    int64_t length = pf_clamp(extent - side + 1, PF_MIN(side / 4 + 1, extent), extent);
    return (pf_range){(extent - length) / 2, (extent + length) / 2};
}

bool pf_write_picture(pf_pool *pool, const char *path, const pf_storage *object,
                      const pf_storage *probe) {
    color *canvas = PF_NEW(pool, color, (int64_t)WIDTH * HEIGHT);
    double *scratch = PF_NEW(pool, double, (int64_t)PANEL *PANEL);
    panel *view = PF_NEW(pool, panel, 1);
    png_image png = {
        .version = PNG_IMAGE_VERSION, .width = WIDTH, .height = HEIGHT, .format = PNG_FORMAT_RGB};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
    void *encoded = pf_alloc(pool, 1, size);
    if (!canvas || !scratch || !view || !encoded)
        return false;
    memset(canvas, 255, sizeof *canvas * WIDTH * HEIGHT);

    const pf_image *image = &object->image, *beam = &probe->image;
    sample(image,
           (pf_range[]){scanned(image->rows, beam->rows), scanned(image->columns, beam->columns)},
           view);
    draw(canvas, 0, view, carg, false, scratch);
    draw(canvas, 1, view, cabs, false, scratch);
    sample(beam, (pf_range[]){{0, beam->rows}, {0, beam->columns}}, view);
    draw(canvas, 2, view, cabs, true, scratch);

    if (!png_image_write_to_memory(&png, encoded, &size, 0, canvas, 0, NULL))
        return pf_fail(pool->context, PF_NO_RESOURCE, "cannot write %s: %s", path, png.message);
    return pf_write_file(pool, path, encoded, size);
}
