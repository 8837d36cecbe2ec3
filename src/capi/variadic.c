/* The variadic part of the C API. format.rs exports these functions and does their work. */
#include <stdarg.h>
#include <stdbool.h>

/* This also keeps the Rust function below out of the library's exports. */
#pragma GCC visibility push(hidden)

typedef struct lua_State lua_State;

const char *perilune_push_formatted(lua_State *L, const char *format, va_list *arguments, bool raises);

int perilune_next_int(va_list *arguments) { return va_arg(*arguments, int); }
double perilune_next_double(va_list *arguments) { return va_arg(*arguments, double); }
const char *perilune_next_text(va_list *arguments) { return va_arg(*arguments, const char *); }
const void *perilune_next_pointer(va_list *arguments) { return va_arg(*arguments, void *); }

const char *perilune_pushvfstring(lua_State *L, const char *format, va_list given) {
    va_list arguments;
    va_copy(arguments, given);
    const char *text = perilune_push_formatted(L, format, &arguments, false);
    va_end(arguments);
    return text;
}

const char *perilune_pushfstring(lua_State *L, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = perilune_push_formatted(L, format, &arguments, false);
    va_end(arguments);
    return text;
}

int perilune_error(lua_State *L, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    perilune_push_formatted(L, format, &arguments, true);
    va_end(arguments);
    return 0;
}
