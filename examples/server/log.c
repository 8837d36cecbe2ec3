#include <stdio.h>
#include <stdlib.h>

#include "server.h"

/* Clients choose parts of the text, so it can neither start an entry nor control a terminal. */
static void write_text(const char *text) {
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte == '\n') fputs("\n  ", stderr);
        else if ((*byte < ' ' && *byte != '\t') || *byte == 127) fprintf(stderr, "\\%d", *byte);
        else fputc(*byte, stderr);
    }
}

/* `main` buffers stderr, so that the entries of different workers do not mix. */
void log_entry(const char *subject, const char *text) {
    write_text(subject);
    fputs(": ", stderr);
    write_text(text ? text : "(the error is not a string)");
    fputc('\n', stderr);
    fflush(stderr);
}

void log_fatal(const char *subject, const char *text) {
    log_entry(subject, text);
    exit(EXIT_FAILURE);
}
