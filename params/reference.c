#include "params/reference.h"

#include "params/key.h"

#include <limits.h>
#include <string.h>

static bool has_members(const pf_key *key) {
    return key->type == PF_KEY_TREE || key->type == PF_KEY_LABELLED;
}

/* One entry for each key, depth first. */
static void list_keys(pf_pool *pool, pf_value *list, const pf_key *table, const char *prefix,
                      const pf_key *selector, const char *inherited) {
    selector = table->flags & PF_KEY_SELECTS ? table : selector;
    PF_EACH_KEY (key, table) {
        if (!key->help)
            continue;
        pf_text allowed = {.pool = pool}, only = {.pool = pool};
        pf_key_describe(&allowed, key);
        if (key->flags & PF_KEY_NULLABLE)
            pf_append(&allowed, ", or null");
        if (key->only && selector)
            pf_key_name_variants(&only, selector, key);
        const char *path = pf_format(pool, "%s%s", prefix, key->name);
        const char *variants = only.length ? only.data : inherited;
        const char *fallback = key->flags & PF_KEY_REQUIRED ? "required"
                               : key->fallback              ? key->fallback
                               : has_members(key)           ? "{}"
                                                            : "null";
        pf_value *entry = pf_put(pool, list, NULL, PF_TREE);
        pf_put_text(pool, entry, "key", path);
        pf_put_text(pool, entry, "status",
                    key->type == PF_KEY_IGNORED   ? "no effect"
                    : key->type == PF_KEY_UNBUILT ? "not built"
                    : key->flags & PF_KEY_OURS    ? "not in PtyPy"
                                                  : "acts");
        pf_put_text(pool, entry, "for", variants);
        pf_put_text(pool, entry, "allowed", pf_string(&allowed));
        pf_put_text(pool, entry, "default", fallback);
        pf_put_text(pool, entry, "help", key->help);
        if (has_members(key))
            list_keys(pool, list, key->keys,
                      pf_format(pool, key->type == PF_KEY_TREE ? "%s." : "%s.*.", path), selector,
                      variants);
    }
}

static const char *text_of(const pf_value *entry, const char *name) {
    const pf_value *member = pf_member(entry, name);
    return member && member->text ? member->text : "";
}

/* Whether `name` is `path` or its beginning, part for part; * in the path takes any label. */
static bool starts_with(const char *path, const char *name) {
    for (;;) {
        size_t ours = strcspn(path, "."), theirs = strcspn(name, ".");
        if (*path != '*' && (ours != theirs || strncmp(path, name, ours) != 0))
            return false;
        if (!name[theirs] || !path[ours])
            return !name[theirs];
        path += ours + 1;
        name += theirs + 1;
    }
}

static bool means(const char *name, const char *path) {
    for (const char *part = path; part; part = strchr(part, '.')) {
        part += *part == '.';
        if (*part != '*' && starts_with(part, name))
            return true;
    }
    return false;
}

static const char *last_part(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot ? dot + 1 : path;
}

pf_value *pf_params_list(pf_pool *pool, const char *name) {
    pf_value *all = pf_put(pool, NULL, NULL, PF_LIST), *found = pf_put(pool, NULL, NULL, PF_LIST);
    list_keys(pool, all, pf_root_keys, "", NULL, NULL);
    if (!name || !found)
        return all;
    const char *nearest = "";
    int min_distance = INT_MAX;
    PF_EACH (entry, all) {
        const char *path = text_of(entry, "key");
        int distance = pf_edit_distance(last_part(path), last_part(name));
        nearest = distance < min_distance ? path : nearest;
        min_distance = distance < min_distance ? distance : min_distance;
        if (means(name, path))
            pf_put_copy(pool, found, NULL, entry);
    }
    if (!found->count)
        pf_fail(pool->context, PF_BAD_CONFIG, "there is no key \"%s\"; did you mean \"%s\"?", name,
                nearest);
    return found;
}

static bool has_status(const pf_value *entry, const char *status) {
    return strcmp(text_of(entry, "status"), status) == 0;
}

static bool acts(const pf_value *entry) {
    return !has_status(entry, "no effect") && !has_status(entry, "not built");
}

const char *pf_params_help(pf_pool *pool, const char *name) {
    pf_text out = {.pool = pool};
    const pf_value *list = pf_params_list(pool, name);
    PF_EACH (entry, list) {
        const char *variants = text_of(entry, "for");
        pf_append(&out, "%s%s%s\n", text_of(entry, "key"), *variants ? ", for " : "", variants);
        if (acts(entry))
            pf_append(&out, "    %s\n    allowed: %s\n    default: %s\n", text_of(entry, "help"),
                      text_of(entry, "allowed"), text_of(entry, "default"));
        else
            pf_append(&out, "    %s: %s\n", text_of(entry, "status"), text_of(entry, "help"));
    }
    return pf_string(&out);
}

static const struct {
    const char *title, *prefix;
} sections[] = {
    {"Top level", ""},
    {"`device`", "device."},
    {"`io`", "io."},
    {"`scans.<label>`", "scans.*."},
    {"`scans.<label>.data`", "scans.*.data."},
    {"`scans.<label>.illumination`", "scans.*.illumination."},
    {"`scans.<label>.sample`", "scans.*.sample."},
    {"`engines.<label>`", "engines.*."},
};
enum { SECTIONS = sizeof sections / sizeof *sections };

static int section_of(const char *path) {
    int section = SECTIONS - 1;
    while (section > 0 &&
           strncmp(path, sections[section].prefix, strlen(sections[section].prefix)) != 0)
        section--;
    return section;
}

static void append_inert_keys(pf_text *out, const pf_value *list, const char *status,
                              const char *heading, const char *column) {
    pf_append(out, "\n## %s\n\n| Key | For | %s |\n|---|---|---|\n", heading, column);
    PF_EACH (entry, list)
        if (has_status(entry, status))
            pf_append(out, "| `%s` | %s | %s |\n", text_of(entry, "key"), text_of(entry, "for"),
                      text_of(entry, "help"));
}

/* Variants that share a tree of keys each list it, even the keys that only some of them have. */
static bool is_repeated(const pf_value *list, const pf_value *entry) {
    PF_EACH (earlier, list)
        if (strcmp(text_of(earlier, "key"), text_of(entry, "key")) == 0 &&
            strcmp(text_of(earlier, "for"), text_of(entry, "for")) == 0)
            return earlier != entry;
    return false;
}

const char *pf_params_markdown(pf_pool *pool) {
    pf_text out = {.pool = pool};
    const pf_value *list = pf_params_list(pool, NULL);
    pf_append(
        &out,
        "# Parameters\n\n<!-- Written by `ptyforge params --markdown`. -->\n\n"
        "A config is PtyPy's parameter tree as JSON, either bare or wrapped as\n"
        "`{\"base_file\": null, \"parameter_tree\": {...}}`. Lengths are in metres, energies in "
        "keV, and pairs are\n(row, column). A key that has a unit also takes a "
        "[string that states one](usage.md#units), such as `\"75 um\"`.\n`null` switches a key off "
        "where the table allows "
        "it, and otherwise stands for the default.\nA relative input path is looked for in the "
        "working directory, then beside the config.\nKeys marked † are unknown to PtyPy.\n");
    for (int section = 0; section < SECTIONS; section++) {
        pf_append(&out, "\n## %s\n\n| Key | Allowed | Default | Meaning |\n|---|---|---|---|\n",
                  sections[section].title);
        PF_EACH (entry, list) {
            const char *path = text_of(entry, "key"), *variants = text_of(entry, "for");
            if (acts(entry) && section_of(path) == section && !is_repeated(list, entry))
                pf_append(&out, "| `%s`%s | %s | `%s` | %s%s%s |\n",
                          path + strlen(sections[section].prefix),
                          has_status(entry, "not in PtyPy") ? " †" : "", text_of(entry, "allowed"),
                          text_of(entry, "default"), variants, *variants ? ": " : "",
                          text_of(entry, "help"));
        }
    }
    append_inert_keys(&out, list, "no effect", "Keys that draw a notice and have no effect", "Why");
    append_inert_keys(&out, list, "not built", "Keys that are refused unless left at their default",
                      "What is not built");
    return pf_string(&out);
}
