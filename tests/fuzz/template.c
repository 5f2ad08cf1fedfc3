/* A file-name template. Whether it is valid cannot depend on the values, as it is checked before
 * they are known; and text with its % signs doubled comes back as it was. */
#include "fuzz.h"

#include "base/text.h"
#include "params/template.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    pf_context context = {0};
    pf_pool pool = {.context = &context};
    const char *template = text_of(&pool, data, size), *fault = NULL;
    pf_template_values none = {.run = "", .engine = ""},
                       large = {template, "%n%s", 1000000000, INT64_C(1) << 50, 1, 1e9};
    bool valid = pf_template_fill(&pool, template, &none, &fault);
    require(valid == !fault);
    require(valid == (pf_template_fill(&pool, template, &large, &fault) != NULL));

    pf_text doubled = {.pool = &pool};
    for (const char *at = template; *at; at++)
        pf_append(&doubled, "%.*s", *at == '%' ? 2 : 1, *at == '%' ? "%%" : at);
    const char *back = pf_template_fill(&pool, pf_string(&doubled), &large, &fault);
    require(back && strcmp(back, template) == 0);
    require(strcmp(pf_template_fill(&pool, "%(run)s", &large, &fault), template) == 0);
    require(pf_ok(&context));
    pf_pool_clear(&pool);
    return 0;
}
