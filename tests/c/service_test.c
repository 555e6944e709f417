/* Services share a node, one handle at a time serves a name, and bad arguments are refused. */
#include "check.h"

int main(void) {
    swimring_inbox *inbox;
    swimring_service *cache, *second;
    swimring_answer *answer;
    uint64_t request;
    OK(swimring_inbox_new(&inbox));
    swimring_node *node = start(1, NULL, inbox, SWIMRING_DRIVER_BACKGROUND);
    swimring_member self = self_of(node);
    FAILS(swimring_service_new(node, NULL, &cache), SWIMRING_INVALID_ARGUMENT, "name is null");
    FAILS(swimring_service_new(node, "", &cache), SWIMRING_INVALID_ARGUMENT, "1 to 64 bytes");
    FAILS(swimring_service_accept_calls(NULL, true), SWIMRING_INVALID_ARGUMENT, "service is null");

    OK(swimring_node_accept_calls(node, true));
    OK(swimring_service_new(node, "cache", &cache));
    OK(swimring_service_new(node, "cache", &second));
    OK(swimring_service_accept_calls(cache, true));
    OK(swimring_service_accept_calls(cache, true));
    FAILS(swimring_service_accept_calls(second, true), SWIMRING_INVALID_ARGUMENT,
          "\"cache\" already has a handler");
    OK(swimring_service_accept_calls(second, false));

    OK(swimring_service_start_call(second, self.uuid, BYTES("echo"), PATIENCE_SECONDS, TAGGED(request)));
    swimring_event *call = next_event(inbox, SWIMRING_EVENT_SERVICE_CALL);
    CHECK(strcmp(call->service, "cache") == 0 && call->member.uuid[0] == 1);
    OK(swimring_node_reply(node, call->number, call->data, call->data_size));
    swimring_event_free(call);
    swimring_event *reply = completion(inbox, SWIMRING_REQUEST_SERVICE_CALL, &request);
    CHECK(reply->status == SWIMRING_OK && strcmp((const char *)reply->answer.data, "echo") == 0);
    swimring_event_free(reply);

    /* Freeing the handle refuses the calls that the host has not seen, and later ones. */
    OK(swimring_service_start_call(second, self.uuid, NULL, 0, PATIENCE_SECONDS, TAGGED(request)));
    swimring_service_free(cache);
    FAILS(outcome_of(inbox, SWIMRING_REQUEST_SERVICE_CALL, &request), SWIMRING_NO_HANDLER, "cache");
    FAILS(swimring_service_call(second, self.uuid, NULL, 0, PATIENCE_SECONDS, &answer),
          SWIMRING_NO_HANDLER, "service \"cache\"");
    OK(swimring_service_accept_calls(second, true));

    swimring_node_free(node);
    FAILS(swimring_service_call(second, self.uuid, NULL, 0, 1, &answer), SWIMRING_CLOSED, "");
    swimring_service_free(second);
    swimring_inbox_free(inbox);
}
