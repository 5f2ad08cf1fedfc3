#include "io/angles.h"

#include "base/limits.h"
#include "base/path.h"
#include "base/text.h"
#include "io/csv.h"
#include "io/formats/table.h"
#include "io/hdf5/reals.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A scan's readings of a stage that stands still differ by less, in degrees. */
#define LARGEST_JITTER 1.0

static const char *const angle_names[] = {"rotation_angle", "angle", "angles",
                                          "omega",          "theta", "rotation"};

/* The degrees in an angle's unit, or NaN if it is none. Degrees themselves stay exact. */
static double degrees_in(const char *unit) {
    double degrees = pf_unit_factor(unit, PF_ANGLE) * 180 / M_PI;
    return fabs(degrees - 1) < 1e-12 ? 1 : degrees;
}

/* ---- Arrays ---- */

/* Returns NULL if the file has no dataset with an angle's name where NeXus and CXI keep one. */
static const char *find_angle_key(pf_pool *pool, hid_t file) {
    static const char *const groups[] = {"entry/sample/",
                                         "entry/sample/transformations/",
                                         "entry/sample/goniometer/",
                                         "entry_1/sample_1/",
                                         "entry_1/sample_1/transformations/",
                                         "entry1/sample/",
                                         "exchange/",
                                         ""};
    for (int group = 0; group < PF_COUNT(groups); group++)
        for (int name = 0; name < PF_COUNT(angle_names); name++) {
            const char *key = pf_format(pool, "%s%s", groups[group], angle_names[name]);
            if (pf_h5_exists(file, key))
                return key;
        }
    return NULL;
}

static pf_real_array read_array_of_angles(pf_pool *pool, const char *path, const char *key) {
    const char *unit = NULL;
    if (pf_h5_has_signature(path)) {
        pf_h5_guard guard = pf_h5_enter();
        hid_t file = pf_h5_open_file(pool, path);
        key = key ? key : find_angle_key(pool, file);
        unit = key ? pf_units_of(pool, file, key) : NULL;
        pf_h5_close(file);
        pf_h5_leave(guard);
        if (!key)
            pf_fail(pool->context, PF_BAD_DATA,
                    "%s has no rotation angle in any usual place; name its dataset with "
                    "--angle-key, or give a table with --angles",
                    path);
    }
    pf_real_array array =
        pf_ok(pool->context) ? pf_read_array(pool, path, key) : (pf_real_array){{""}};
    double factor = unit ? degrees_in(unit) : 1;
    if (isnan(factor))
        pf_fail(pool->context, PF_BAD_DATA, "%s is in \"%s\", which is no known unit of an angle",
                array.info.name, unit);
    for (int64_t i = 0; array.values && i < array.info.size; i++)
        if (!isfinite(array.values[i] *= factor))
            pf_fail(pool->context, PF_BAD_DATA, "value %lld of %s is no angle", (long long)i,
                    array.info.name);
    return pf_ok(pool->context) ? array : (pf_real_array){{""}};
}

double pf_read_recorded_angle(pf_pool *pool, const char *path, const char *key) {
    if (!pf_h5_has_signature(path))
        pf_fail(pool->context, PF_BAD_DATA,
                "%s is no HDF5 file, so it records no angle; give a table with --angles", path);
    pf_real_array readings = read_array_of_angles(pool, path, key);
    if (!readings.values)
        return NAN;
    double first = readings.values[0], sum = 0;
    for (int64_t i = 0; i < readings.info.size; i++) {
        double apart = remainder(readings.values[i] - first, 360);
        sum += apart;
        if (fabs(apart) > LARGEST_JITTER)
            pf_fail(pool->context, PF_BAD_DATA, "%s goes from %g° to %g°, so it is not one angle",
                    readings.info.name, first, readings.values[i]);
    }
    return pf_ok(pool->context) ? first + sum / (double)readings.info.size : NAN;
}

/* ---- Tables ---- */

/* What the words of a column's name say, as in "Theta (rad)". */
typedef struct {
    bool is_angle;
    double degrees; /* in its unit */
} heading;

static heading read_heading(pf_pool *pool, const char *name) {
    static const char gaps[] = " _-.,:/()[]";
    heading found = {false, 1};
    for (name = name ? name : ""; *(name += strspn(name, gaps)); name += strcspn(name, gaps)) {
        const char *word = pf_format(pool, "%.*s", (int)strcspn(name, gaps), name);
        for (int i = 0; i < PF_COUNT(angle_names); i++)
            found.is_angle |= strcasecmp(word, angle_names[i]) == 0;
        if (!isnan(degrees_in(word)))
            found = (heading){true, degrees_in(word)};
    }
    return found;
}

static bool holds_numbers(const pf_table *table, int column) {
    for (int64_t row = 0; row < table->rows; row++)
        if (!isnan(table->cells[row * table->columns + column]))
            return true;
    return false;
}

/* Whether it holds whole numbers that go up by one, as those of the scans do. */
static bool counts_rows(const pf_table *table, int column) {
    const double *cells = table->cells + column;
    for (int64_t row = 0; row < table->rows; row++)
        if (cells[row * table->columns] != round(*cells) + (double)row)
            return false;
    return true;
}

typedef enum { BY_KEY, BY_HEADING, BY_NUMBERS, BY_ELIMINATION } column_rule;

static bool suits(pf_pool *pool, const pf_table *table, int column, column_rule rule,
                  const char *key) {
    const char *name = table->names[column];
    if (rule == BY_KEY)
        return (name && strcasecmp(name, key) == 0) ||
               strcmp(pf_format(pool, "%d", column), key) == 0;
    if (rule == BY_HEADING)
        return read_heading(pool, name).is_angle;
    return holds_numbers(table, column) && (rule == BY_NUMBERS || !counts_rows(table, column));
}

/* Goes by the first rule that picks out exactly one column. */
static int find_column(pf_pool *pool, const pf_table *table, const char *key) {
    for (column_rule rule = key ? BY_KEY : BY_HEADING; rule <= (key ? BY_KEY : BY_ELIMINATION);
         rule++) {
        int found = -1, matches = 0;
        for (int column = 0; column < table->columns; column++)
            if (suits(pool, table, column, rule, key) && matches++ == 0)
                found = column;
        if (matches == 1)
            return found;
    }
    pf_fail(pool->context, PF_BAD_DATA,
            "%s has %d columns; cannot tell which is %s. Set --angle-key to its name, or to its "
            "number from 0",
            table->path, table->columns, key ? key : "the angle");
    return -1;
}

static bool parse_file(pf_pool *pool, const char *path, int least_numbers, pf_table *table) {
    size_t size = 0;
    char *text = pf_read_file(pool, path, PF_LARGEST_POSITION_FILE, PF_BAD_DATA, &size);
    return text && pf_table_parse(pool, path, text, size, least_numbers, table);
}

/* "1,30" is one number with a decimal comma, unless the header names two columns. "Angle, deg" and
 * a title with a comma do not. */
static bool heads_pairs(pf_pool *pool, const char *header) {
    const char *comma = header ? strchr(header, ',') : NULL;
    if (!comma || !isnan(degrees_in(comma + strspn(comma, ", "))))
        return false;
    return !strchr(header, ' ') || read_heading(pool, header).is_angle;
}

/* Without a header, "1,0", "2,15" and "3,30" may be angles with decimal commas, or the scans'
 * numbers and their angles. Steps of exactly 1° can only be the former. */
static bool may_be_numbered(pf_pool *pool, const pf_table *table) {
    if (table->columns != 1 || read_heading(pool, table->names[0]).is_angle || table->rows < 2)
        return false;
    pf_context quiet = {0};
    pf_pool scratch = {.context = &quiet};
    pf_table pairs;
    bool is_numbered = parse_file(&scratch, table->path, 2, &pairs) && pairs.columns == 2 &&
                       pairs.rows == table->rows && counts_rows(&pairs, 0);
    bool varies = false;
    for (int64_t row = 1; is_numbered && row < pairs.rows; row++)
        varies |= pairs.cells[2 * row + 1] != pairs.cells[1];
    if (quiet.status == PF_NO_RESOURCE)
        pf_fail(pool->context, PF_NO_RESOURCE, "%s", pf_failure_message(&quiet));
    pf_pool_clear(&scratch);
    pf_forget_failure(&quiet);
    return varies;
}

static pf_real_array read_table_of_angles(pf_pool *pool, const char *path, const char *key) {
    pf_real_array angles = {{path}};
    pf_table table;
    if (!parse_file(pool, path, 1, &table))
        return angles;
    if (may_be_numbered(pool, &table)) {
        pf_fail(pool->context, PF_BAD_DATA,
                "the commas in %s may be decimal commas, or part each scan's number from its "
                "angle; put \"angle\" or \"scan,angle\" above the first row to say which",
                path);
        return angles;
    }
    if (table.columns == 1 && heads_pairs(pool, table.names[0]) &&
        !parse_file(pool, path, 2, &table))
        return angles;
    bool is_one_row = table.rows == 1 && !table.names[0] && !key;
    int column = is_one_row ? 0 : find_column(pool, &table, key);
    angles.info.size = is_one_row ? table.columns : table.rows;
    if (column < 0 || !(angles.values = PF_NEW(pool, double, angles.info.size)))
        return angles;
    double degrees =
        read_heading(pool, table.units[column] ? table.units[column] : table.names[column]).degrees;
    for (int64_t i = 0; i < angles.info.size; i++) {
        angles.values[i] = degrees * table.cells[is_one_row ? i : i * table.columns + column];
        if (!isfinite(angles.values[i]))
            pf_fail(pool->context, PF_BAD_DATA, "%s, line %lld: there is no angle", path,
                    (long long)table.lines[is_one_row ? 0 : i]);
    }
    return angles;
}

const double *pf_read_angles(pf_pool *pool, const char *path, const char *key, int64_t count) {
    pf_real_array angles = (pf_holds_arrays(pool, path) ? read_array_of_angles
                                                        : read_table_of_angles)(pool, path, key);
    if (angles.values && angles.info.size != count)
        pf_fail(pool->context, PF_BAD_DATA, "%s has %lld angles, for %lld results",
                angles.info.name, (long long)angles.info.size, (long long)count);
    return pf_ok(pool->context) ? angles.values : NULL;
}
