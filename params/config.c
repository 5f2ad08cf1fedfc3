#include "params/config.h"

#include "params/json.h"
#include "params/validate.h"

#include <string.h>

pf_config *pf_config_read(pf_pool *pool, const pf_value *tree, const char *folder) {
    pf_config *config = PF_NEW(pool, pf_config, 1);
    if (!config)
        return NULL;
    config->notices = pf_put(pool, NULL, NULL, PF_LIST);
    config->inputs = pf_put(pool, NULL, NULL, PF_LIST);
    pf_validator validator = {pool, folder, {.pool = pool}, 0, config->notices, config->inputs};
    pf_validate_keys(&validator, tree, config);
    if (pf_ok(pool->context))
        pf_validate_together(&validator, tree, config);
    if (validator.fault_count)
        pf_fail(pool->context, PF_BAD_CONFIG, "the config has %d fault%s:%s", validator.fault_count,
                validator.fault_count == 1 ? "" : "s", pf_string(&validator.faults));
    return pf_ok(pool->context) ? config : NULL;
}

pf_value *pf_config_unwrap(pf_pool *pool, pf_value *document, const char **base_file) {
    pf_value *tree = pf_member(document, "parameter_tree");
    const pf_value *base = pf_member(document, "base_file");
    *base_file = tree && base ? base->text : NULL;
    PF_EACH (member, tree ? document : NULL)
        if (member != tree && member != base)
            pf_fail(pool->context, PF_BAD_CONFIG,
                    "%s: unknown or duplicate key; only \"base_file\" may stand beside "
                    "\"parameter_tree\"",
                    member->name);
    if (tree && base && base->kind != PF_NULL && base->kind != PF_STRING)
        pf_fail(pool->context, PF_BAD_CONFIG, "base_file: allowed: null, or a .ptyr file's name");
    tree = tree ? tree : document;
    if (tree->kind != PF_TREE)
        pf_fail(pool->context, PF_BAD_CONFIG, "a config is a tree of keys: {\"scans\": ...}");
    return pf_ok(pool->context) ? tree : NULL;
}

bool pf_config_set(pf_pool *pool, pf_value *tree, const char *key, const char *text) {
    const pf_value *value = pf_json_try(pool, text);
    if (!value && *text && strchr("[{\"", *text)) /* meant as JSON, so say what is wrong with it */
        return pf_json_parse(pool, text, strlen(text), key);
    if (!value)
        value = pf_put_text(pool, NULL, NULL, text);
    const char *rest = key;
    for (int depth = 0; tree && pf_ok(pool->context); depth++) {
        size_t length = strcspn(rest, ".");
        if (length == 0 || depth > PF_DEEPEST_CONFIG)
            return pf_fail(pool->context, PF_BAD_CONFIG, "\"%s\" is not a dotted key", key);
        const char *name = pf_format(pool, "%.*s", (int)length, rest);
        if (!rest[length])
            return pf_set_member(pool, tree, name, value);
        pf_value *member = pf_member(tree, name);
        bool descends = member && member->kind == PF_TREE;
        tree = descends ? member : pf_set_member(pool, tree, name, &(pf_value){.kind = PF_TREE});
        rest += length + 1;
    }
    return false;
}
