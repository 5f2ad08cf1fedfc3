/* A config, and after a NUL perhaps a setting as KEY=VALUE. It is refused as a config, or else what
 * a result would record of it is valid too. */
#include "fuzz.h"

#include "params/config.h"
#include "params/json.h"

static const pf_config *validate(pf_pool *pool, const char *text, char *setting) {
    const char *base_file;
    pf_value *document = pf_json_parse(pool, text, strlen(text), "the input");
    pf_value *tree = document ? pf_config_unwrap(pool, document, &base_file) : NULL;
    char *equals = setting ? strchr(setting, '=') : NULL;
    if (tree && equals) {
        *equals = '\0';
        pf_config_set(pool, tree, setting, equals + 1);
    }
    return tree && pf_ok(pool->context) ? pf_config_read(pool, tree, NULL) : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    pf_context context = {0};
    pf_pool pool = {.context = &context};
    char *text = text_of(&pool, data, size);
    const pf_config *config =
        validate(&pool, text, strlen(text) < size ? text + strlen(text) + 1 : NULL);
    require(context.status == (config ? PF_OK : PF_BAD_CONFIG));
    if (config) {
        require(config->scans.count > 0 && config->engines.count > 0);
        const pf_config *again =
            validate(&pool, pf_json_print(&pool, config->resolved, false), NULL);
        fputs(pf_failure_message(&context), stderr);
        require(again && again->scans.count == config->scans.count &&
                again->engines.count == config->engines.count && again->seed == config->seed);
    }
    pf_pool_clear(&pool);
    pf_forget_failure(&context);
    return 0;
}
