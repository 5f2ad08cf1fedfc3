#include "base/value.h"

#include <string.h>

pf_value *pf_put(pf_pool *pool, pf_value *parent, const char *name, pf_value_kind kind) {
    pf_value *value = PF_NEW(pool, pf_value, 1);
    if (!value)
        return NULL;
    value->kind = kind;
    value->name = name && *name ? pf_format(pool, "%s", name) : "";
    if (parent) {
        *(parent->last ? &parent->last->next : &parent->first) = value;
        parent->last = value;
        parent->count++;
    }
    return value;
}

pf_value *pf_put_number(pf_pool *pool, pf_value *parent, const char *name, pf_value_kind kind,
                        double number) {
    pf_value *value = pf_put(pool, parent, name, kind);
    if (value)
        value->number = number;
    return value;
}

pf_value *pf_put_text(pf_pool *pool, pf_value *parent, const char *name, const char *text) {
    pf_value *value = pf_put(pool, parent, name, text ? PF_STRING : PF_NULL);
    if (value && text)
        value->text = pf_format(pool, "%s", text);
    return value;
}

pf_value *pf_put_reals(pf_pool *pool, pf_value *parent, const char *name, const double *numbers,
                       int64_t count) {
    pf_value *list = pf_put(pool, parent, name, PF_LIST);
    for (int64_t i = 0; i < count; i++)
        pf_put_number(pool, list, NULL, PF_REAL, numbers[i]);
    return list;
}

pf_value *pf_put_copy(pf_pool *pool, pf_value *parent, const char *name, const pf_value *value) {
    if (!value)
        return NULL;
    if (value->kind == PF_STRING)
        return pf_put_text(pool, parent, name, value->text);
    pf_value *copy = pf_put_number(pool, parent, name, value->kind, value->number);
    PF_EACH (member, value)
        pf_put_copy(pool, copy, member->name, member);
    return copy;
}

pf_value *pf_member(const pf_value *tree, const char *name) {
    if (!tree || tree->kind != PF_TREE)
        return NULL;
    pf_value *member = tree->first;
    while (member && strcmp(member->name, name) != 0)
        member = member->next;
    return member;
}

pf_value *pf_set_member(pf_pool *pool, pf_value *tree, const char *name, const pf_value *value) {
    pf_value *old = pf_member(tree, name);
    pf_value *copy = pf_put_copy(pool, old ? NULL : tree, name, value);
    if (!old || !copy)
        return copy;
    copy->next = old->next;
    *old = *copy;
    return old;
}
