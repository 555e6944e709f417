/* A bottleneck with a delay, between a `line` device here and one in another network namespace.
 * Usage: line NAMESPACE_FILE MEGABITS ROUND_TRIP_MS. Its queue holds one round trip's worth.
 * It does what netem does, which not every kernel has. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <math.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "bench.h"

enum { MTU = 1500, SLOTS = 1 << 14 };

static struct direction {
    struct packet { double due; ssize_t size; char bytes[MTU]; } packets[SLOTS];
    unsigned first, end;
    double idle_at;
} directions[2];

static int open_device(void) {
    struct ifreq request = {.ifr_name = "line", .ifr_flags = IFF_TUN | IFF_NO_PI};
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (ioctl(fd, TUNSETIFF, &request)) fail("no tun device");
    return fd;
}

int main(int argc, char **argv) {
    if (argc != 4) fail("usage: line NAMESPACE_FILE MEGABITS ROUND_TRIP_MS");
    double bytes_per_second = atof(argv[2]) * 1e6 / 8, round_trip = atof(argv[3]) / 1e3;
    struct pollfd ends[2] = {{open_device(), POLLIN}, {-1, POLLIN}};
    if (setns(open(argv[1], O_RDONLY), CLONE_NEWNET)) fail("cannot enter the namespace");
    ends[1].fd = open_device();
    puts("ready");
    fclose(stdout);
    for (;;) {
        double wake_at = now() + 1;
        for (int from = 0; from < 2; from++) {
            struct direction *it = &directions[from];
            for (struct packet *new; new = &it->packets[it->end % SLOTS],
                                     (new->size = read(ends[from].fd, new->bytes, MTU)) > 0;) {
                double time = now(), sent_at = fmax(time, it->idle_at) + new->size / bytes_per_second;
                if (sent_at - time > round_trip || it->end - it->first == SLOTS - 1) continue;
                it->idle_at = sent_at, new->due = sent_at + round_trip / 2, it->end++;
            }
            for (; it->first != it->end; it->first++) {
                struct packet *old = &it->packets[it->first % SLOTS];
                if (old->due > now()) {
                    wake_at = fmin(wake_at, old->due);
                    break;
                }
                if (write(ends[!from].fd, old->bytes, old->size) < 0) continue; /* It is down. */
            }
        }
        ppoll(ends, 2, &(struct timespec){0, fmin(fmax(wake_at - now(), 0), 0.1) * 1e9}, NULL);
    }
}
