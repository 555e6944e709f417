/* What the ring's C benchmarks share: a member on the default options. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"

enum { PATIENCE = 30 };

typedef struct {
    swimring_inbox *inbox;
    swimring_node *node;
    swimring_election *election;
    swimring_ring *ring;
} member;

/* Member `n` has port `10000 + n`: on loopback, or with VETH set at 10.0.0.n. */
static const char *write_uri(char *uri, int n) {
    sprintf(uri, getenv("VETH") ? "10.0.0.%2$d:%1$d" : "127.0.0.1:%d", 10000 + n, n);
    return uri;
}

/* Members 1 to 3 vote, and keep their records under `dir`. With GCM set, they encrypt. */
static member join(int n, const char *dir) {
    const uint8_t voters[3][16] = {{1, 0, 1}, {1, 0, 2}, {1, 0, 3}};
    char uris[3][32], text[4096];
    const char *seeds[] = {write_uri(uris[0], 1), write_uri(uris[1], 2), write_uri(uris[2], 3)};
    swimring_config *config;
    swimring_election_config *options;
    member m;
    MUST(swimring_config_new(&config));
    MUST(swimring_config_set_uuid(config, (uint8_t[16]){1, n >> 8, n}));
    MUST(swimring_config_set_uri(config, write_uri(text, n)));
    if (getenv("GCM")) MUST(swimring_config_set_codec(config, "aes256", "gcm", (uint8_t[32]){7}, 32));
    MUST(swimring_config_set_seeds(config, seeds, 3));
    MUST(swimring_inbox_new(&m.inbox));
    MUST(swimring_node_new(config, m.inbox, SWIMRING_DRIVER_BACKGROUND, &m.node));
    MUST(swimring_election_config_new(&options));
    MUST(swimring_election_config_set_voters(options, voters[0], 3));
    snprintf(text, sizeof text, "%s/%d", dir, n);
    if (n <= 3) MUST(swimring_election_config_set_state_dir(options, text));
    MUST(swimring_election_new(m.node, options, &m.election));
    MUST(swimring_ring_new(m.election, "bench", &m.ring));
    swimring_election_config_free(options);
    swimring_config_free(config);
    return m;
}

static void await_members(member m, size_t count) {
    for (size_t listed = 0; listed != count; usleep(1000)) {
        swimring_ring_view *view = swimring_ring_get_view(m.ring);
        listed = view ? view->member_count : 0;
        swimring_ring_view_free(view);
    }
}

/* Freeing the node first tells nobody. */
static inline void crash(member m) {
    swimring_node_free(m.node);
    swimring_ring_free(m.ring);
    swimring_election_free(m.election);
    swimring_inbox_free(m.inbox);
}
