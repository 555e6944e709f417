/* Two members in one process form an encrypted cluster and trade a payload. Then one of them
 * crashes, and the other notices. */
#include <stdio.h>
#include <stdlib.h>
#include <swimring.h>

static void check(swimring_status status) {
    if (status == SWIMRING_OK) return;
    fprintf(stderr, "%s\n", swimring_last_error());
    exit(1);
}

static swimring_node *start(const char *seed, swimring_inbox *inbox) {
    static const uint8_t key[32] = "not a secret: make your own key";
    uint8_t uuid[SWIMRING_UUID_SIZE];
    swimring_config *config;
    swimring_node *node;
    check(swimring_uuid_generate(uuid));
    check(swimring_config_new(&config));
    check(swimring_config_set_uuid(config, uuid));
    check(swimring_config_set_uri(config, "127.0.0.1:0"));
    check(swimring_config_set_seeds(config, &seed, seed ? 1 : 0));
    check(swimring_config_set_heartbeat_rate(config, 0.1));
    check(swimring_config_set_codec(config, "aes256", "gcm", key, sizeof key));
    check(swimring_node_new(config, inbox, SWIMRING_DRIVER_BACKGROUND, &node));
    swimring_config_free(config);
    return node;
}

int main(void) {
    swimring_inbox *inbox;
    swimring_member self;
    check(swimring_inbox_new(&inbox));
    swimring_node *first = start(NULL, inbox);
    swimring_node_self(first, &self, NULL);
    swimring_node *second = start(self.uri, NULL);
    check(swimring_node_set_payload(second, (const uint8_t *)"hello", 5));

    bool has_died = false;
    for (swimring_event *event; !has_died && (event = swimring_inbox_poll(inbox, 30));) {
        const swimring_member *member = &event->member;
        if (event->changes & SWIMRING_CHANGE_PAYLOAD) {
            printf("%s says %.*s\n", member->uri, (int)member->payload_size, member->payload);
            swimring_node_free(second);
            second = NULL;
        } else if (event->changes & SWIMRING_CHANGE_STATUS) {
            printf("%s is %s\n", member->uri, swimring_member_status_name(member->status));
            has_died = member->status == SWIMRING_DEAD;
        }
        swimring_event_free(event);
    }
    swimring_node_free(second);
    swimring_node_free(first);
    swimring_inbox_free(inbox);
    return has_died ? 0 : 1;
}
