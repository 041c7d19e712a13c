/* A faulty disk, for LD_PRELOAD. It is the folder "state" in the folder that LINEWATCH_TEST_DISK names, and each fault
 * lasts while a file beside it exists. Unlike a real file system, this needs no privilege, and a process that waits for
 * it can be killed.
 *
 *   disk-stalled     Every call waits
 *   disk-read-only   Every change fails
 *   disk-capacity    A write that needs new blocks fails if the folder's files would outgrow this file's length
 *   disk-unreadable  Every read at an offset fails
 *   disk-read-error  The next such read fails, and removes this file
 *   disk-sync-error  The same for the next fdatasync
 *   disk-bad-block   Reads fail at the offset that is this file's length, in the file that disk-bad-file links to */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The call that this library stands in front of. */
#define REAL(name) ((long (*)(long, long, long, long, long))dlsym(RTLD_NEXT, #name))
/* The path of a file beside the disk, until the end of the block. */
#define BESIDE(name) beside((char[PATH_MAX]){0}, name)

static char *beside(char *path, const char *name) {
    snprintf(path, PATH_MAX, "%s/%s", getenv("LINEWATCH_TEST_DISK"), name);
    return path;
}

static int has(const char *fault) { return syscall(SYS_faccessat, AT_FDCWD, BESIDE(fault), F_OK) == 0; }

/* Whether a path is on the disk. If it is, this waits for the end of a stall. */
static int reach(long path) {
    const char *state = BESIDE("state");
    if (!path || strncmp((const char *)path, state, strlen(state)) != 0) return 0;
    while (has("disk-stalled")) nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    return 1;
}

static int reach_descriptor(long descriptor) {
    char link[32];
    char path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", (int)descriptor);
    syscall(SYS_readlinkat, 0, link, path, sizeof path - 1);
    return reach((long)path);
}

static long used_bytes(void) {
    long used = 0;
    struct stat file;
    DIR *folder = opendir(BESIDE("state"));
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (fstatat(dirfd(folder), entry->d_name, &file, 0) == 0 && S_ISREG(file.st_mode)) used += file.st_blocks * 512;
    }
    if (folder) closedir(folder);
    return used;
}

/* Each of these gives an error number, or 0. */
static int change_error(void) { return has("disk-read-only") ? EROFS : 0; }

static int write_error(int descriptor, long length, long offset) {
    struct stat capacity;
    if (change_error() || fstatat(AT_FDCWD, BESIDE("disk-capacity"), &capacity, 0) != 0) return change_error();
    long position = lseek(descriptor, 0, SEEK_CUR);
    if (offset < 0) offset = position;
    int overwrites = lseek(descriptor, offset, SEEK_HOLE) >= offset + length;
    lseek(descriptor, position, SEEK_SET);
    return overwrites || used_bytes() + length <= capacity.st_size ? 0 : ENOSPC;
}

static int error_once(const char *fault) { return syscall(SYS_unlinkat, AT_FDCWD, BESIDE(fault), 0) == 0 ? EIO : 0; }

static int meets_bad_block(int descriptor, long length, long offset) {
    struct stat block, bad_file, file;
    if (fstatat(AT_FDCWD, BESIDE("disk-bad-block"), &block, 0) != 0) return 0;
    if (fstatat(AT_FDCWD, BESIDE("disk-bad-file"), &bad_file, 0) != 0 || fstat(descriptor, &file) != 0) return 0;
    return file.st_ino == bad_file.st_ino && offset <= block.st_size && block.st_size < offset + length;
}

static int read_error(int descriptor, long length, long offset) {
    return has("disk-unreadable") || meets_bad_block(descriptor, length, offset) ? EIO : error_once("disk-read-error");
}

/* All of these take at most five integers or pointers, so one signature passes on the arguments of any. */
#define FAULTY(name, is_on_disk, error)                                        \
    long faulty_##name(long a, long b, long c, long d, long e) __asm__(#name); \
    long faulty_##name(long a, long b, long c, long d, long e) {               \
        int number = (is_on_disk) ? (error) : 0;                               \
        if (number == 0) return REAL(name)(a, b, c, d, e);                     \
        errno = number;                                                        \
        return -1;                                                             \
    }

FAULTY(open64, reach(a), (b & O_ACCMODE) == O_RDONLY ? 0 : change_error())
FAULTY(access, reach(a), b & W_OK ? change_error() : 0)
FAULTY(opendir, reach(a), 0)
FAULTY(mkdir, reach(a), change_error())
FAULTY(rename, reach(a), change_error())
FAULTY(linkat, reach(b), change_error())
FAULTY(unlink, reach(a), change_error())
FAULTY(stat64, reach(a), 0)
FAULTY(statx, reach(b), 0)
FAULTY(read, reach_descriptor(a), 0)
FAULTY(pread64, reach_descriptor(a), read_error(a, c, d))
FAULTY(write, reach_descriptor(a), write_error(a, c, -1))
FAULTY(pwrite64, reach_descriptor(a), write_error(a, c, d))
FAULTY(ftruncate64, reach_descriptor(a), change_error())
FAULTY(fsync, reach_descriptor(a), 0)
FAULTY(fdatasync, reach_descriptor(a), error_once("disk-sync-error"))
