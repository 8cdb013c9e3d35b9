// The SDF face of the simulated device. A session's handle is just its number.
#include <string.h>

#include "link.h"

enum { SDR_COMMFAIL = 0x01000003, SDR_OPENDEVICE = 0x01000005, SDR_INARGERR = 0x0100001D };

static struct client client;

static int ask(struct message *m, void *session, unsigned index, const void *in, unsigned size, void *out) {
	m->handle = (uintptr_t)session;
	m->arg = index;
	if (!put(m, in, size)) return SDR_INARGERR;
	int result = call(&client, m, SDR_COMMFAIL);
	if (result == 0 && out) memcpy(out, m->data, m->size);
	return result;
}

EXPORT int SDF_OpenDevice(void **device) {
	*device = &client;
	return client.id ? SDR_OPENDEVICE : attach(&client, "sdf-attach", SDR_OPENDEVICE);
}

EXPORT int SDF_CloseDevice(void *device) {
	if (device != &client || !client.id) return SDR_INARGERR;
	detach(&client);
	return 0;
}

EXPORT int SDF_OpenSession(void *device, void **session) {
	struct message m = {.op = "sdf-open"};
	int result = device == &client ? ask(&m, NULL, 0, NULL, 0, NULL) : SDR_INARGERR;
	*session = (void *)(uintptr_t)m.handle;
	return result;
}

EXPORT int SDF_CloseSession(void *session) {
	return ask(&(struct message){.op = "sdf-close"}, session, 0, NULL, 0, NULL);
}

EXPORT int SDF_GetPrivateKeyAccessRight(void *session, unsigned index, unsigned char *password, unsigned length) {
	return ask(&(struct message){.op = "sdf-get-right"}, session, index, password, length, NULL);
}

EXPORT int SDF_ReleasePrivateKeyAccessRight(void *session, unsigned index) {
	return ask(&(struct message){.op = "sdf-drop-right"}, session, index, NULL, 0, NULL);
}

EXPORT int SDF_ExportSignPublicKey_ECC(void *session, unsigned index, void *key) {
	return ask(&(struct message){.op = "sdf-export"}, session, index, NULL, 0, key);
}

EXPORT int SDF_InternalSign_ECC(void *session, unsigned index, unsigned char *digest, unsigned length, void *signature) {
	return ask(&(struct message){.op = "sdf-sign"}, session, index, digest, length, signature);
}

// The one key stands for both of an index.
EXPORT int SDF_ExportEncPublicKey_ECC(void *session, unsigned index, void *key) { return SDF_ExportSignPublicKey_ECC(session, index, key); }

EXPORT int SDF_InternalDecrypt_ECC(void *session, unsigned index, unsigned algorithm, const uint8_t *cipher, uint8_t *out, unsigned *length) {
	enum { SGD_SM2_3 = 0x00020800, LENGTH_AT = 2 * FIELD_WIDTH + 32 };
	if (algorithm != SGD_SM2_3) return SDR_INARGERR;
	memcpy(length, cipher + LENGTH_AT, sizeof *length);
	return ask(&(struct message){.op = "sdf-decrypt"}, session, index, cipher, LENGTH_AT + sizeof *length + *length, out);
}
