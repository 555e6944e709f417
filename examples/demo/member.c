/* The demo's C member. Usage: member URI, with the key in DEMO_KEY. It tells what it sees until it
 * is killed. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <swimring.h>

static void check(swimring_status status) {
    if (status == SWIMRING_OK) return;
    fprintf(stderr, "%s\n", swimring_last_error());
    exit(1);
}

int main(int argc, char **argv) {
    const char *key = getenv("DEMO_KEY"), greeting[] = "hello from C";
    if (argc != 2 || !key) return 2;
    uint8_t uuid[SWIMRING_UUID_SIZE];
    swimring_config *config;
    swimring_inbox *inbox;
    swimring_node *node;
    check(swimring_uuid_generate(uuid));
    check(swimring_config_new(&config));
    check(swimring_config_set_uuid(config, uuid));
    check(swimring_config_set_uri(config, argv[1]));
    check(swimring_config_set_codec(config, "aes256", "cbc", (const uint8_t *)key, strlen(key)));
    check(swimring_inbox_new(&inbox));
    check(swimring_node_new(config, inbox, SWIMRING_DRIVER_BACKGROUND, &node));
    check(swimring_node_set_payload(node, (const uint8_t *)greeting, strlen(greeting)));

    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("C      is up");
    for (swimring_event *event; (event = swimring_inbox_poll(inbox, INFINITY));) {
        const swimring_member *member = &event->member;
        if (event->changes & SWIMRING_CHANGE_PAYLOAD && memcmp(member->uuid, uuid, sizeof uuid))
            printf("C      hears \"%.*s\" from %s\n", (int)member->payload_size, member->payload, member->uri);
        swimring_event_free(event);
    }
}
