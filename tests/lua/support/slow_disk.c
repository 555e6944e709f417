/* Preloaded into a process, it delays each sync by the milliseconds in the file that SLOW_DISK names,
 * and adds a byte to the file that SLOW_SYNCS names. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void delay(void) {
    unsigned millis = 0;
    FILE *file = fopen(getenv("SLOW_DISK"), "r");
    if (!file) return;
    int is_slow = fscanf(file, "%u", &millis) == 1 && millis > 0;
    fclose(file);
    if (!is_slow) return;
    usleep(millis * 1000);
    if ((file = fopen(getenv("SLOW_SYNCS"), "a"))) fputc('.', file), fclose(file);
}

int fsync(int fd) { return delay(), syscall(SYS_fsync, fd); }

int fdatasync(int fd) { return delay(), syscall(SYS_fdatasync, fd); }
