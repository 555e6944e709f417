/* A node survives the unloading of the library, and the process exits cleanly with it alive. */
#define WITHOUT_LINKING
#include "check.h"

#include <dlfcn.h>

#define CALL(name) (__extension__(__typeof__(name) *) dlsym(library, #name))

static swimring_node *nodes[2];

int main(void) {
    void *library = dlopen("libswimring.so.1", RTLD_NOW);
    CHECK(library);
    const char *uris[] = {"127.0.0.1:3301", "127.0.0.1:3302"};
    for (int i = 0; i < 2; i++) {
        swimring_config *config;
        uint8_t uuid[SWIMRING_UUID_SIZE] = {i + 1};
        CHECK(CALL(swimring_config_new)(&config) == SWIMRING_OK);
        CALL(swimring_config_set_uuid)(config, uuid);
        CALL(swimring_config_set_uri)(config, uris[i]);
        CALL(swimring_config_set_seeds)(config, uris, 1);
        CALL(swimring_config_set_heartbeat_rate)(config, 0.01);
        CHECK(CALL(swimring_node_new)(config, NULL, 0, &nodes[i]) == SWIMRING_OK);
        CALL(swimring_config_free)(config);
    }
    CHECK(dlclose(library) == 0);
    usleep(200000);
    CHECK((library = dlopen("libswimring.so.1", RTLD_NOW)));
    CHECK(CALL(swimring_node_wait_joined)(nodes[1], PATIENCE_SECONDS) == SWIMRING_OK);
    CHECK(dlclose(library) == 0);
    return 0;
}
