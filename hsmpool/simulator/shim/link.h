// The simulated device's library is a client, as a network HSM's is: each call
// becomes a message to the Go server beside it.
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

// A request and its answer. message in server.go has the same layout.
struct message {
	char op[16];
	uint64_t client, handle, arg, result, size;
	uint8_t data[1024];
};

// A client is one application to the device. Its sessions end when its
// lifeline closes, so also when the process dies.
struct client {
	uint64_t id;
	int lifeline;
};

// Each returns the device's result, or lost if it cannot be reached.
uint64_t attach(struct client *client, const char *op, uint64_t lost);
uint64_t call(const struct client *client, struct message *m, uint64_t lost);
void detach(struct client *client);

// put reports whether the data fits a message.
int put(struct message *m, const void *data, size_t size);
