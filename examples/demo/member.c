/* The demo's C member. Usage: member URI, with the key in DEMO_KEY and a directory in DEMO_DIR. It
 * tells what it sees and does until it is killed. */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <swimring.h>
#include <unistd.h>

/* This member and the two in Lua. */
static const uint8_t VOTERS[3][SWIMRING_UUID_SIZE] = {
    {[6] = 0x40, [8] = 0x80, [14] = 0x33, 0x01},
    {[6] = 0x40, [8] = 0x80, [14] = 0x33, 0x02},
    {[6] = 0x40, [8] = 0x80, [14] = 0x33, 0x03},
};
static swimring_inbox *inbox;

static void check(swimring_status status) {
    if (status == SWIMRING_OK) return;
    fprintf(stderr, "%s\n", swimring_last_error());
    exit(1);
}

static void tell(const swimring_event *event) {
    const swimring_member *member = &event->member;
    if (event->changes & SWIMRING_CHANGE_PAYLOAD && memcmp(member->uuid, VOTERS[0], sizeof VOTERS[0]))
        printf("C      hears \"%.*s\" from %s\n", (int)member->payload_size, member->payload, member->uri);
    if (event->kind == SWIMRING_EVENT_LEADER && event->number)
        printf("C      sees that %s leads, in term %ju\n", member->uri, (uintmax_t)event->number);
}

/* The script starts each step by making a file. */
static void await_cue(const char *name) {
    while (access(name, F_OK) != 0) {
        swimring_event *event = swimring_inbox_poll(inbox, 0.02);
        if (event) tell(event);
        swimring_event_free(event);
    }
}

int main(int argc, char **argv) {
    const char *key = getenv("DEMO_KEY"), *dir = getenv("DEMO_DIR"), greeting[] = "hello from C";
    if (argc != 2 || !key || !dir || chdir(dir) != 0) return 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    swimring_config *config;
    swimring_node *node;
    check(swimring_config_new(&config));
    check(swimring_config_set_uuid(config, VOTERS[0]));
    check(swimring_config_set_uri(config, argv[1]));
    check(swimring_config_set_codec(config, "aes256", "cbc", (const uint8_t *)key, strlen(key)));
    check(swimring_inbox_new(&inbox));
    check(swimring_node_new(config, inbox, SWIMRING_DRIVER_BACKGROUND, &node));
    check(swimring_node_set_payload(node, (const uint8_t *)greeting, strlen(greeting)));
    puts("C      is up");

    await_cue("elect");
    swimring_election_config *options;
    swimring_election *election;
    swimring_ring *ring;
    check(swimring_election_config_new(&options));
    check(swimring_election_config_set_voters(options, (const uint8_t *)VOTERS, 3));
    check(swimring_election_config_set_state_dir(options, "C"));
    check(swimring_election_new(node, options, &election));
    check(swimring_ring_new(election, "tickets", &ring));

    uint64_t ticket;
    await_cue("tickets");
    check(swimring_ring_ticket(ring, 1, 20, &ticket));
    printf("C      takes ticket %ju\n", (uintmax_t)ticket);

    swimring_channel *channel;
    uint64_t position;
    const char news[] = "deploy v1";
    await_cue("publish");
    check(swimring_channel_new(election, "news", SWIMRING_KEEP_UNCHANGED, &channel));
    printf("C      publishes \"%s\"\n", news);
    check(swimring_channel_publish(channel, (const uint8_t *)news, strlen(news), 20, &position));
    await_cue("a cue that never comes");
}
