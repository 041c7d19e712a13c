/* A wall clock that is behind, for LD_PRELOAD: by BEHIND_S seconds, while the file LINEWATCH_TEST_CLOCK exists. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, time);
    if (clock == CLOCK_REALTIME && syscall(SYS_faccessat, AT_FDCWD, getenv("LINEWATCH_TEST_CLOCK"), F_OK) == 0) {
        time->tv_sec -= BEHIND_S;
    }
    return result;
}
