/* The options, the listening socket, the workers, and the process that supervises them. */
#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server.h"

enum { WORKERS_LIMIT = 256, BODY_LIMIT = 1 << 20, HEADERS_LIMIT = 1 << 16, IDLE_SECONDS = 60 };

static const char USAGE[] =
    "usage: server [options] SCRIPT\n"
    "  -a ADDRESS  where to listen (127.0.0.1)\n"
    "  -p PORT     0 takes a free one (8080)\n"
    "  -w COUNT    worker processes, 1 to 256 (2)\n"
    "  -t MS       time budget of a request (1000)\n"
    "  -s MS       time slice (2)\n"
    "  -b MIB      allocation budget of a request (16)\n"
    "  -m MIB      memory limit of a worker's state (512)\n"
    "A limit of 0 means none. SIGHUP reloads the script.\n";

static Options options;
static Script *script;
static struct event_base *base;

static _Noreturn void refuse_usage(void) {
    fputs(USAGE, stderr);
    exit(2);
}

static double number_between(const char *text, double least, double most) {
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || !(number >= least && number <= most)) refuse_usage();
    return number;
}

static void parse_options(int argc, char **argv) {
    options = (Options){.address = "127.0.0.1", .port = "8080", .workers = 2, .memory_limit = 512 << 20,
                        .limits = {.time = 1, .slice = 0.002, .bytes = 16 << 20}};
    for (int option; (option = getopt(argc, argv, "a:p:w:t:s:b:m:")) != -1;) {
        switch (option) {
        case 'a': options.address = optarg; break;
        case 'p': number_between(options.port = optarg, 0, 65535); break;
        case 'w': options.workers = (int)number_between(optarg, 1, WORKERS_LIMIT); break;
        case 't': options.limits.time = number_between(optarg, 0, 1e9) / 1000; break;
        case 's': options.limits.slice = number_between(optarg, 0, 1e9) / 1000; break;
        case 'b': options.limits.bytes = (size_t)(number_between(optarg, 0, 1e9) * (1 << 20)); break;
        case 'm': options.memory_limit = (size_t)(number_between(optarg, 0, 1e9) * (1 << 20)); break;
        default: refuse_usage();
        }
    }
    if (optind != argc - 1) refuse_usage();
    options.script_path = argv[optind];
}

static int open_listener(void) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int error = getaddrinfo(options.address, options.port, &hints, &found);
    if (error) log_fatal(options.address, gai_strerror(error));
    int listener = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || evutil_make_listen_socket_reuseable(listener) ||
        bind(listener, found->ai_addr, found->ai_addrlen) || listen(listener, SOMAXCONN)) {
        log_fatal("cannot listen", strerror(errno));
    }
    char port[NI_MAXSERV];
    getsockname(listener, found->ai_addr, &found->ai_addrlen);
    getnameinfo(found->ai_addr, found->ai_addrlen, NULL, 0, port, sizeof port, NI_NUMERICSERV);
    printf("listening on %s port %s, process %d\n", options.address, port, (int)getpid());
    fflush(stdout);
    freeaddrinfo(found);
    return listener;
}

/* Requests in progress finish with the version that they started on. */
static int reload(void) {
    Script *fresh = script_load(&options);
    if (!fresh) return 0;
    script_release(script);
    script = fresh;
    return 1;
}

static void on_hangup(evutil_socket_t number, short events, void *unused) {
    (void)number, (void)events, (void)unused;
    if (reload()) log_entry("reloaded", options.script_path);
}

static void on_request(struct evhttp_request *http, void *unused) {
    (void)unused;
    exchange_start(script, base, http);
}

static _Noreturn void work(int listener, const sigset_t *blocked) {
    base = event_base_new();
    struct evhttp *http = base ? evhttp_new(base) : NULL;
    struct event *hangup = http ? evsignal_new(base, SIGHUP, on_hangup, NULL) : NULL;
    if (!hangup || evsignal_add(hangup, NULL) || evhttp_accept_socket(http, listener)) {
        log_fatal("cannot start a worker", strerror(errno));
    }
    evhttp_set_max_body_size(http, BODY_LIMIT);
    evhttp_set_max_headers_size(http, HEADERS_LIMIT);
    evhttp_set_timeout(http, IDLE_SECONDS);
    evhttp_set_gencb(http, on_request, NULL);
    sigprocmask(SIG_UNBLOCK, blocked, NULL);
    event_base_dispatch(base);
    log_fatal("the event loop ended", strerror(errno));
}

/* A worker starts with a copy of the supervisor's state, and ends when the supervisor does. */
static pid_t start_worker(int listener, const sigset_t *blocked) {
    fflush(NULL);
    pid_t supervisor = getpid(), worker = fork();
    if (worker < 0) log_fatal("cannot start a worker", strerror(errno));
    if (worker > 0) return worker;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != supervisor) exit(EXIT_FAILURE);
    work(listener, blocked);
}

static void supervise(int listener, const sigset_t *signals) {
    pid_t workers[WORKERS_LIMIT];
    for (int i = 0; i < options.workers; i++) workers[i] = start_worker(listener, signals);
    for (int number; sigwait(signals, &number) == 0 && (number == SIGHUP || number == SIGCHLD);) {
        /* Trying the script here first keeps a broken one from delaying any worker. */
        int has_reloaded = number == SIGHUP && reload();
        for (int i = 0; i < options.workers; i++) {
            if (waitpid(workers[i], NULL, WNOHANG) > 0) {
                log_entry("a worker ended", "starting another");
                sleep(1);
                workers[i] = start_worker(listener, signals);
            } else if (has_reloaded) {
                kill(workers[i], SIGHUP);
            }
        }
    }
}

int main(int argc, char **argv) {
    setvbuf(stderr, NULL, _IOFBF, BUFSIZ);
    parse_options(argc, argv);
    signal(SIGPIPE, SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    sigset_t signals;
    sigemptyset(&signals);
    const int numbers[] = {SIGHUP, SIGCHLD, SIGINT, SIGTERM};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaddset(&signals, numbers[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    script = script_load(&options);
    if (!script) return EXIT_FAILURE;
    supervise(open_listener(), &signals);
    script_release(script);
    return EXIT_SUCCESS;
}
