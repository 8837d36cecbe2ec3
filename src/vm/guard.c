/* The guard around C callbacks for processors that guard.rs has no assembly for. */
#define _XOPEN_SOURCE 700
#include <setjmp.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

typedef uintptr_t (*Callback)(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

typedef struct {
    uintptr_t result;
    uintptr_t raised;
} Guarded;

Guarded perilune_guarded_call(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth,
                              Callback function, void **guard) {
    jmp_buf buffer;
    void *outer = *guard;
    if (_setjmp(buffer)) {
        *guard = outer;
        return (Guarded){0, 1};
    }
    *guard = &buffer;
    uintptr_t result = function(first, second, third, fourth);
    *guard = outer;
    return (Guarded){result, 0};
}

_Noreturn void perilune_guarded_jump(void **guard) { _longjmp(*(jmp_buf *)*guard, 1); }
