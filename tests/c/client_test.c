/* A client needs only a seed, reads the table, and is in no member's. */
#include "check.h"

int main(void) {
    swimring_inbox *inbox;
    OK(swimring_inbox_new(&inbox));
    swimring_node *member = start(1, NULL, inbox, SWIMRING_DRIVER_BACKGROUND), *client;
    swimring_member seed = self_of(member), listed;
    const char *uri = seed.uri;

    swimring_config *config;
    OK(swimring_config_new(&config));
    OK(swimring_config_set_client(config, true));
    OK(swimring_config_set_seeds(config, &uri, 1));
    OK(swimring_node_new(config, inbox, SWIMRING_DRIVER_BACKGROUND, &client));
    swimring_config_free(config);

    OK(set_text(member, "hello"));
    EVENTUALLY(sees_payload(client, 1, "hello"));
    CHECK(set_text(client, "mine") != SWIMRING_OK && strstr(swimring_last_error(), "a client"));
    swimring_member self = self_of(client);
    CHECK(!swimring_node_member(member, self.uuid, &listed, NULL));

    swimring_node_free(client);
    swimring_node_free(member);
    swimring_inbox_free(inbox);
}
