#include "params/template.h"

#include "base/maths.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum { WIDEST = 200 };

typedef struct {
    const char *name, *text; /* no text: a number */
    double number;
    bool whole;
} field;

typedef struct {
    bool zeros, left;
    int width, precision; /* -1: none */
    char letter;
} conversion;

static int read_digits(const char **at) {
    int number = 0;
    for (; isdigit((unsigned char)**at); ++*at)
        number = PF_MIN(10 * number + (**at - '0'), WIDEST);
    return number;
}

static conversion read_conversion(const char **at) {
    conversion found = {.precision = -1};
    for (; **at == '0' || **at == '-'; ++*at)
        *(**at == '0' ? &found.zeros : &found.left) = true;
    found.width = read_digits(at);
    if (**at == '.') {
        ++*at;
        found.precision = read_digits(at);
    }
    found.letter = **at;
    *at += **at != '\0';
    return found;
}

/* The user's conversion only ever selects among formats of our own. NULL if none fits. */
static const char *convert(pf_pool *pool, const field *value, conversion how) {
    if (how.letter == 's' && value->text)
        return pf_format(pool, "%.*s", how.precision, value->text);
    if (value->text)
        return NULL;
    if (how.letter == 'd' || how.letter == 'i' || (how.letter == 's' && value->whole))
        return pf_format(pool, "%.*lld", how.precision, (long long)value->number);
    if (how.letter == 'f')
        return pf_format(pool, "%.*f", how.precision, value->number);
    if (how.letter == 'e')
        return pf_format(pool, "%.*e", how.precision, value->number);
    if (how.letter == 'g' || how.letter == 's')
        return pf_format(pool, "%.*g", how.precision, value->number);
    return NULL;
}

static void append_padded(pf_text *out, const char *text, conversion how) {
    int missing = PF_MAX(how.width - (int)strlen(text), 0);
    for (int i = 0; !how.left && i < missing; i++)
        pf_append(out, "%c", how.zeros && how.letter != 's' ? '0' : ' ');
    pf_append(out, "%s%*s", text, how.left ? missing : 0, "");
}

const char *pf_template_fill(pf_pool *pool, const char *template, const pf_template_values *values,
                             const char **fault) {
    const field fields[] = {
        {"(run)", values->run, 0, false},
        {"(engine)", values->engine, 0, false},
        {"(iteration)", NULL, (double)values->iteration, true},
        {"(iterations)", NULL, (double)values->iterations, true},
        {"(numiter)", NULL, (double)values->numiter, true},
        {"(duration)", NULL, values->duration, false},
    };
    pf_text out = {.pool = pool};
    for (const char *at = template; *at;) {
        if (*at != '%' || at[1] == '%') {
            pf_append(&out, "%c", *at);
            at += *at == '%' ? 2 : 1;
            continue;
        }
        const field *value = NULL;
        for (int i = 0; i < PF_COUNT(fields); i++)
            if (strncmp(at + 1, fields[i].name, strlen(fields[i].name)) == 0)
                value = &fields[i];
        if (!value) {
            *fault = pf_format(pool,
                               "found \"%.24s\"; allowed after %%: (run), (engine), (iteration), "
                               "(iterations), (numiter), (duration) or %%",
                               at);
            return NULL;
        }
        at += 1 + strlen(value->name);
        conversion how = read_conversion(&at);
        const char *text = convert(pool, value, how);
        if (!text) {
            *fault = pf_format(pool, "%%%s must be followed by a conversion such as %s",
                               value->name, value->text ? "s" : "04d");
            return NULL;
        }
        append_padded(&out, text, how);
    }
    return pf_string(&out);
}
