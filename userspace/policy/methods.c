#include "userspace/policy/methods.h"

#include <ctype.h>
#include <string.h>

#include "userspace/policy/readings.h"

/* Enough for `_method=` and a method, with every byte of them encoded. */
#define PARAMETER_MAX_SIZE 128

static void add_spelling(struct methods *methods, const char name[METHOD_MAX_SIZE + 1])
{
    for (size_t i = 0; i < methods->count; i++) {
        if (strcmp(methods->names[i], name) == 0)
            return;
    }

    if (methods->count == METHODS_MAX)
        methods->incomplete = true;
    else
        memcpy(methods->names[methods->count++], name, METHOD_MAX_SIZE + 1);
}

static void add_method(struct methods *methods, struct slice method)
{
    char name[METHOD_MAX_SIZE + 1] = "";

    if (method.size == 0)
        return;
    if (method.size > METHOD_MAX_SIZE) {
        methods->incomplete = true;
        return;
    }

    memcpy(name, method.data, method.size);
    add_spelling(methods, name);

    for (size_t i = 0; i < method.size; i++)
        name[i] = (char)toupper((unsigned char)name[i]);
    add_spelling(methods, name);
}

/* Repeated headers reach a server joined by commas, and it may pick any of the values. */
static void add_override(struct methods *methods, struct slice list)
{
    while (list.size > 0) {
        struct slice method;

        slice_cut(&list, ',', &method);
        add_method(methods, slice_trim(method));
    }
}

/* PHP drops the blanks before a parameter's name. */
static struct slice skip_encoded_blanks(struct slice text)
{
    while (slice_starts_with(text, SLICE("+")) || slice_starts_with(text, SLICE("%20")))
        text = slice_skip(text, text.data[0] == '+' ? 1 : strlen("%20"));
    return text;
}

static void add_parameter(struct methods *methods, struct slice parameter)
{
    char decoded[PARAMETER_MAX_SIZE];
    struct slice value = {decoded, percent_decode(slice_head(parameter, sizeof(decoded)), decoded)};
    struct slice name;

    /* PHP reads a dot in a parameter's name as an underscore. */
    slice_cut(&value, '=', &name);
    if (!slice_equal_nocase(name, SLICE("_method")) && !slice_equal_nocase(name, SLICE(".method")))
        return;

    methods->incomplete |= parameter.size > sizeof(decoded);
    add_override(methods, value);
}

void methods_collect(const struct operation *operation, struct methods *methods)
{
    struct slice query = operation->target;
    struct slice part;

    methods->count = 0;
    methods->incomplete = false;
    add_method(methods, operation->method);
    for (size_t i = 0; i < operation->override_count; i++)
        add_override(methods, operation->overrides[i]);

    slice_cut(&query, '?', &part);
    while (query.size > 0) {
        slice_cut(&query, '&', &part);

        /* Some servers part parameters at a semicolon too. */
        while (part.size > 0) {
            struct slice parameter;

            slice_cut(&part, ';', &parameter);
            add_parameter(methods, skip_encoded_blanks(parameter));
        }
    }
}

bool method_is_never_relayed(struct slice method)
{
    return slice_equal_nocase(method, SLICE("TRACE")) ||
           slice_equal_nocase(method, SLICE("TRACK")) ||
           slice_equal_nocase(method, SLICE("CONNECT"));
}

bool operation_is_write(const struct operation *operation)
{
    struct methods methods;

    methods_collect(operation, &methods);
    for (size_t i = 0; i < methods.count; i++) {
        const char *name = methods.names[i];

        if (strcmp(name, "GET") != 0 && strcmp(name, "HEAD") != 0 && strcmp(name, "OPTIONS") != 0)
            return true;
    }
    return methods.incomplete;
}
