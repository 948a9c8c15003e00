/* Starts Python, unless it is running, and has it run entering.py. That gives the database duckstat's functions.
 *
 * building.py puts these before this text: LIBPYTHON, PYTHON, STANDARD_LIBRARY and ENTERING, which are paths; RUN, the
 * Python code that runs the last; and SET_CODE and SET_TEXT, which are places in DuckDB's table of calls.
 * It uses no header of Python's or DuckDB's, since neither need be installed.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AGAIN                                                                                                       \
    "Run `python -m duckstat install` with a Python that has duckstat. To start without duckstat, remove its LOAD " \
    "line from ~/.duckdbrc."
#define CALL(type, name) ((type)dlsym(RTLD_DEFAULT, name))

enum { INPUT_INVALID = 2001, MESSAGE_SIZE = 4096 };

struct input {
    void **(*get_api)(void *extension, const char *version);
    void *extension;
    void *context;
    void **error;
};
struct text {
    const char *start;
    uint64_t length;
};
struct status { /* PyStatus */
    int is_failure;
    const char *function;
    const char *message;
    int exit_code;
};
struct preconfig { /* PyPreConfig */
    int earlier_fields[7];
    int utf8_mode;
    int later_fields[24];
};

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static struct sigaction hosts_action;
static volatile int64_t presses; /* of Ctrl-C */
static int has_started_python;

static int python_is_running(void) {
    int (*is_initialized)(void) = CALL(int (*)(void), "Py_IsInitialized");
    return is_initialized && is_initialized();
}

static int run_python(const char *code) {
    int lock = CALL(int (*)(void), "PyGILState_Ensure")();
    int failed = CALL(int (*)(const char *, void *), "PyRun_SimpleStringFlags")(code, NULL);
    CALL(void (*)(int), "PyGILState_Release")(lock);
    return failed;
}

static void at_exit(void) {
    run_python("import atexit; atexit._run_exitfuncs()");
}

static void count_press(int number, siginfo_t *about, void *context) {
    presses += 1;
    if (hosts_action.sa_flags & SA_SIGINFO) {
        hosts_action.sa_sigaction(number, about, context);
    } else {
        hosts_action.sa_handler(number);
    }
}

/* DuckDB's C API does not tell of an interrupt. So if the host handles Ctrl-C, count it and pass it on. */
static void watch_ctrl_c(void) {
    struct sigaction action = hosts_action;
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) {
        action.sa_sigaction = count_press;
        action.sa_flags |= SA_SIGINFO;
    }
    sigaction(SIGINT, &action, NULL);
}

/* As `python -I -X utf8` starts, which heeds neither the environment nor the working folder. */
static struct status initialize(void) {
    static int64_t config[1024]; /* a PyConfig, which only Python's own calls touch */
    struct preconfig preconfig;
    char *arguments[] = {PYTHON};
    struct status status;

    unsetenv("PYTHONEXECUTABLE"); /* even an isolated Python would take its place from these two */
    unsetenv("__PYVENV_LAUNCHER__");
    CALL(void (*)(void *), "PyPreConfig_InitIsolatedConfig")(&preconfig);
    preconfig.utf8_mode = 1;
    status = CALL(struct status (*)(void *), "Py_PreInitialize")(&preconfig);
    if (status.is_failure) {
        return status;
    }
    CALL(void (*)(void *), "PyConfig_InitIsolatedConfig")(config);
    status = CALL(struct status (*)(void *, ssize_t, char **), "PyConfig_SetBytesArgv")(config, 1, arguments);
    return status.is_failure ? status : CALL(struct status (*)(void *), "Py_InitializeFromConfig")(config);
}

/* On failure, it writes a message. */
static void start_python(char *message) {
    struct status status;

    if (!LIBPYTHON[0]) {
        snprintf(message, MESSAGE_SIZE, "%s has no libpython, which DuckDB needs to run it. Install that library, "
                 "or use a Python that has one, such as uv's. " AGAIN, PYTHON);
    } else if (access(PYTHON, X_OK) || access(STANDARD_LIBRARY, R_OK)) {
        snprintf(message, MESSAGE_SIZE, "the Python environment of %s is gone. " AGAIN, PYTHON);
    } else if (!dlopen(LIBPYTHON, RTLD_NOW | RTLD_GLOBAL)) {
        snprintf(message, MESSAGE_SIZE, "libpython does not load: %s. " AGAIN, dlerror());
    } else if ((status = initialize()).is_failure) {
        snprintf(message, MESSAGE_SIZE, "%s does not start: %s. " AGAIN, PYTHON, status.message);
    } else {
        CALL(void *(*)(void), "PyEval_SaveThread")();
        sigaction(SIGINT, NULL, &hosts_action);
        run_python("import signal"); /* which may take Ctrl-C for Python. The next line gives it back. */
        watch_ctrl_c();
        has_started_python = 1;
    }
}

static void enter(struct input *input, void **table, char *message) {
    char code[sizeof RUN + 200];

    snprintf(code, sizeof code, "%s{'entry_input': %ju, 'table': %ju, 'presses': %ju, 'message': (%ju, %d)})",
             RUN, (uintmax_t)input, (uintmax_t)table, has_started_python ? (uintmax_t)&presses : 0,
             (uintmax_t)message, MESSAGE_SIZE);
    if (run_python(code)) {
        snprintf(message, MESSAGE_SIZE, "%s failed. " AGAIN, ENTERING);
    }
}

__attribute__((visibility("default"))) void duckstat_init_c_api_v2(struct input *input) {
    void **table = input->get_api(input->extension, "v2.0.0");
    char message[MESSAGE_SIZE] = "";
    int starts_python = 0;

    if (!table) {
        return; /* DuckDB has noted why */
    }
    pthread_mutex_lock(&loading);
    if (access(ENTERING, R_OK)) {
        snprintf(message, MESSAGE_SIZE, "%s is gone, with duckstat or its whole environment. " AGAIN, ENTERING);
    } else if ((starts_python = !python_is_running())) {
        start_python(message);
    }
    if (!message[0]) {
        enter(input, table, message);
        if (starts_python) {
            atexit(at_exit); /* after the libraries that were just imported, so that it runs before they shut down */
        }
    }
    pthread_mutex_unlock(&loading);
    if (message[0]) {
        struct text text = {message, strlen(message)};
        ((int (*)(void *, int))table[SET_CODE])(*input->error, INPUT_INVALID);
        ((int (*)(void *, struct text *))table[SET_TEXT])(*input->error, &text);
    }
}
