/* Locks a million names, shows what each fifth of them cost, and restarts a voter.
 * Usage: locks_million DIR. The three voters are in this process. */
#include <sys/resource.h>
#include <sys/stat.h>

#include "fresh_names.h"

enum { NAMES = 1000000, ROUNDS = 5 };

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    member members[4];
    char record[4096];
    snprintf(record, sizeof record, "%s/3/default.election", argv[1]);
    for (int n = 1; n <= 3; n++) members[n] = join(n, argv[1]);
    await_members(members[2], 3);
    printf("%9s %11s %16s %11s\n", "names", "per second", "peak memory, MB", "record, MB");
    for (int round = 1; round <= ROUNDS; round++) {
        struct rusage usage;
        struct stat file;
        double since = now();
        size_t done = lock_fresh_names(members[2], MOST_CALLERS, NAMES / ROUNDS, 1e9, NULL);
        if (getrusage(RUSAGE_SELF, &usage) || stat(record, &file)) fail("no usage");
        printf("%9zu %11.0f %16.1f %11.1f\n", round * done, done / (now() - since), usage.ru_maxrss / 1e3,
               file.st_size / 1e6);
    }
    crash(members[3]);
    double since = now();
    members[3] = join(3, argv[1]);
    printf("a voter reads its record in %.3f s\n", now() - since);
    await_members(members[3], 3);
    printf("and is back in a ring after %.3f s; target 1\n", now() - since);
}
