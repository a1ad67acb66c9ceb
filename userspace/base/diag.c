#include "userspace/base/diag.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void diag_set(struct diag *diag, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(diag->text, sizeof(diag->text), format, arguments);
    va_end(arguments);
}

void diag_append(struct diag *diag, const char *format, ...)
{
    size_t used = strlen(diag->text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(diag->text + used, sizeof(diag->text) - used, format, arguments);
    va_end(arguments);
}

void diag_prefix(struct diag *diag, const char *format, ...)
{
    struct diag cause = *diag;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(diag->text, sizeof(diag->text), format, arguments);
    va_end(arguments);

    diag_append(diag, ": %s", cause.text);
}

int diag_append_error(struct diag *diag, int err)
{
    diag_append(diag, ": %s", strerror(-err));
    return err;
}
