#include "io/units.h"

#include "base/maths.h"

#include <string.h>
#include <strings.h>

static const struct {
    pf_dimension dimension;
    double factor;
    const char *spellings; /* each followed by a space; a plural's s may be added */
} units[] = {
    {PF_LENGTH, 1, "m meter metre "},
    {PF_LENGTH, 1e-2, "cm centimeter centimetre "},
    {PF_LENGTH, 1e-3, "mm millimeter millimetre "},
    {PF_LENGTH, 1e-6, "um µm μm \xb5m micron micrometer micrometre "},
    {PF_LENGTH, 1e-9, "nm nanometer nanometre "},
    {PF_LENGTH, 1e-10, "a Å angstrom angstroem ångström "},
    {PF_LENGTH, 1e-12, "pm picometer picometre "},
    {PF_ENERGY, 1, "kev "},
    {PF_ENERGY, 1e-3, "ev "},
    {PF_ENERGY, PF_KEV_PER_JOULE, "j joule "},
};

double pf_unit_factor(const char *unit, pf_dimension dimension) {
    unit += strspn(unit, " ");
    size_t given = strcspn(unit, " ");
    for (int i = 0; i < PF_COUNT(units); i++)
        for (const char *word = units[i].spellings; *word; word += strcspn(word, " ") + 1) {
            size_t length = strcspn(word, " ");
            bool plural = length > 3 && given == length + 1 && unit[length] == 's';
            if (units[i].dimension == dimension && (given == length || plural) &&
                strncasecmp(unit, word, length) == 0)
                return units[i].factor;
        }
    return NAN;
}

const char *pf_units_of(pf_pool *pool, hid_t file, const char *key) {
    hid_t object = H5Oopen(file, key, H5P_DEFAULT);
    const char *unit = pf_h5_text(pool, object, "units");
    pf_h5_close(object);
    return unit && *unit ? unit : NULL;
}

double pf_stated_factor(pf_pool *pool, hid_t file, const char *path, const char *key,
                        pf_dimension dimension, double otherwise) {
    const char *unit = pf_units_of(pool, file, key);
    double factor = unit ? pf_unit_factor(unit, dimension) : otherwise;
    if (isnan(factor))
        pf_fail(pool->context, PF_BAD_DATA,
                "%s:%s is in \"%s\", which is no known unit of %s; give the value, or its "
                "multiplier, in "
                "the config",
                path, key, unit, dimension == PF_LENGTH ? "length" : "energy");
    return factor;
}
