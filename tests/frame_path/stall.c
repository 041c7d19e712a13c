/* A disk that stalls, for LD_PRELOAD. While the file that LINEWATCH_TEST_STALL names exists, each of these calls
 * waits if it concerns the folder "state" beside that file. Unlike a frozen file system, this needs no privilege,
 * holds up reads as well, and lets a waiting process be killed. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

long syscall(long number, ...);

static int is_stalled(void) {
    const int working_folder = -100;
    return syscall(SYS_faccessat, working_folder, getenv("LINEWATCH_TEST_STALL"), 0) == 0;
}

static void wait_for_path(long argument) {
    const char *path = (const char *)argument;
    const char *flag = getenv("LINEWATCH_TEST_STALL");
    size_t length = strrchr(flag, '/') + 1 - flag;
    if (!path || strncmp(path, flag, length) != 0 || strncmp(path + length, "state", 5) != 0) return;
    while (is_stalled()) nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
}

static void wait_for_descriptor(long descriptor) {
    if (!is_stalled()) return;
    char link[32];
    char path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", (int)descriptor);
    syscall(SYS_readlinkat, 0, link, path, sizeof path - 1);
    wait_for_path((long)path);
}

/* All of these take at most five integers or pointers, so one signature passes on the arguments of any. */
#define STALL(name, wait)                                                     \
    long stalled_##name(long a, long b, long c, long d, long e) __asm__(#name); \
    long stalled_##name(long a, long b, long c, long d, long e) {             \
        wait;                                                                 \
        long (*real)(long, long, long, long, long) = dlsym(RTLD_NEXT, #name); \
        return real(a, b, c, d, e);                                           \
    }

STALL(open64, wait_for_path(a))
STALL(opendir, wait_for_path(a))
STALL(mkdir, wait_for_path(a))
STALL(rename, wait_for_path(a))
STALL(unlink, wait_for_path(a))
STALL(stat64, wait_for_path(a))
STALL(statx, wait_for_path(b))
STALL(read, wait_for_descriptor(a))
STALL(pread64, wait_for_descriptor(a))
STALL(write, wait_for_descriptor(a))
STALL(pwrite64, wait_for_descriptor(a))
STALL(ftruncate64, wait_for_descriptor(a))
STALL(fsync, wait_for_descriptor(a))
STALL(fdatasync, wait_for_descriptor(a))
