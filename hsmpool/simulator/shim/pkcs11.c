// The PKCS#11 2.40 face of the simulated device: enough to find a key, sign and decrypt.
// This file knows the structures' layouts, and the server what they mean.
#include <string.h>

#include "link.h"

typedef unsigned long word; // CK_ULONG
struct version { uint8_t major, minor; };
struct attribute { word type; void *value; word size; };

enum {
	CKR_ARGUMENTS_BAD = 0x07, CKR_ATTRIBUTE_TYPE_INVALID = 0x12, CKR_DATA_LEN_RANGE = 0x21, CKR_DEVICE_ERROR = 0x30,
	CKR_FUNCTION_NOT_SUPPORTED = 0x54, CKR_BUFFER_TOO_SMALL = 0x150,
	CKR_CRYPTOKI_NOT_INITIALIZED = 0x190, CKR_CRYPTOKI_ALREADY_INITIALIZED = 0x191,
};
enum { MAX_SIGNATURE = 80 };

static struct client client;

static word ask(struct message *m) { return client.id ? call(&client, m, CKR_DEVICE_ERROR) : CKR_CRYPTOKI_NOT_INITIALIZED; }
#define MESSAGE(name, h, a) ((struct message){.op = name, .handle = (h), .arg = (a)})

// Text fields are padded with spaces, and not terminated.
static void pad(char *field, size_t width, const void *text, size_t size) {
	memset(field, ' ', width);
	memcpy(field, text, size < width ? size : width);
}
#define PAD(field, literal) pad(field, sizeof field, literal, sizeof literal - 1)

// give returns a value the PKCS#11 way, in which no buffer asks for the size.
static word give(const struct message *m, void *out, word *count, size_t unit) {
	word room = *count;
	*count = m->size / unit;
	if (out && room < *count) return CKR_BUFFER_TOO_SMALL;
	if (out) memcpy(out, m->data, m->size);
	return 0;
}

static word list(struct message m, word *out, word *count) {
	word result = ask(&m);
	return result ? result : give(&m, out, count, sizeof(word));
}

static word initialize(void *arguments) {
	return client.id ? CKR_CRYPTOKI_ALREADY_INITIALIZED : attach(&client, "attach", CKR_DEVICE_ERROR);
}

static word finalize(void *reserved) {
	if (!client.id) return CKR_CRYPTOKI_NOT_INITIALIZED;
	detach(&client);
	return 0;
}

struct info { struct version cryptoki; char maker[32]; word flags; char description[32]; struct version library; };

static word get_info(struct info *info) {
	*info = (struct info){.cryptoki = {2, 40}, .library = {1, 0}};
	PAD(info->maker, "Qifeng");
	PAD(info->description, "Simulated HSM");
	return 0;
}

static word get_slot_list(uint8_t with_token, word *slots, word *count) { return list(MESSAGE("slots", 0, 0), slots, count); }

struct slot_info { char description[64], maker[32]; word flags; struct version hardware, firmware; };

static word get_slot_info(word slot, struct slot_info *info) {
	*info = (struct slot_info){.flags = 3}; // a token is present, and removable
	PAD(info->description, "Simulated HSM");
	PAD(info->maker, "Qifeng");
	return ask(&MESSAGE("token", slot, 0));
}

struct token_info {
	char label[32], maker[32], model[16], serial[16];
	word flags, sessions[4], max_pin, min_pin, memory[4];
	struct version hardware, firmware;
	char time[16];
};

static word get_token_info(word slot, struct token_info *info) {
	struct message m = MESSAGE("token", slot, 0);
	word result = ask(&m);
	*info = (struct token_info){.flags = m.arg, .max_pin = sizeof m.data, .min_pin = 1};
	pad(info->label, sizeof info->label, m.data, m.size);
	PAD(info->maker, "Qifeng");
	PAD(info->model, "simulated");
	PAD(info->serial, "1");
	PAD(info->time, "");
	return result;
}

static word get_mechanism_list(word slot, word *mechanisms, word *count) { return list(MESSAGE("mechanisms", slot, 0), mechanisms, count); }

static word get_mechanism_info(word slot, word mechanism, word info[3]) {
	info[0] = info[1] = 256; // key bits
	info[2] = 0x800;         // it signs
	return ask(&MESSAGE("mechanism", slot, mechanism));
}

static word open_session(word slot, word flags, void *application, void *notify, word *session) {
	struct message m = MESSAGE("open", slot, 0);
	word result = ask(&m);
	*session = m.handle;
	return result;
}

static word close_session(word session) { return ask(&MESSAGE("close", session, 0)); }
static word close_all_sessions(word slot) { return ask(&MESSAGE("close-all", slot, 0)); }

static word get_session_info(word session, word info[4]) { return list(MESSAGE("session", session, 0), info, &(word){4}); }

static word login(word session, word user, const char *pin, word size) {
	struct message m = MESSAGE("login", session, user);
	return put(&m, pin, size) ? ask(&m) : CKR_ARGUMENTS_BAD;
}

static word logout(word session) { return ask(&MESSAGE("logout", session, 0)); }

static word get_attribute_value(word session, word object, struct attribute *attributes, word count) {
	word outcome = 0;
	for (struct attribute *a = attributes; a < attributes + count; a++) {
		struct message m = MESSAGE("attribute", session, a->type);
		put(&m, &object, sizeof object);
		word result = ask(&m);
		if (result && result != CKR_ATTRIBUTE_TYPE_INVALID) return result;
		if (result || (result = give(&m, a->value, &a->size, 1))) a->size = -1, outcome = result;
	}
	return outcome;
}

static word find_objects_init(word session, const struct attribute *attributes, word count) {
	word result = ask(&MESSAGE("find", session, 0));
	for (const struct attribute *a = attributes; a < attributes + count && !result; a++) {
		struct message m = MESSAGE("find-having", session, a->type);
		result = put(&m, a->value, a->size) ? ask(&m) : CKR_ARGUMENTS_BAD;
	}
	return result;
}

static word find_objects(word session, word *objects, word most, word *count) {
	*count = most;
	return list(MESSAGE("find-next", session, most), objects, count);
}

static word find_objects_final(word session) { return ask(&MESSAGE("find-end", session, 0)); }

static word sign_init(word session, const word *mechanism, word key) {
	struct message m = MESSAGE("sign-init", session, *mechanism);
	put(&m, &key, sizeof key);
	return ask(&m);
}

static word sign(word session, const void *input, word size, void *signature, word *length) {
	if (!signature || *length < MAX_SIGNATURE) {
		*length = MAX_SIGNATURE;
		return signature ? CKR_BUFFER_TOO_SMALL : 0;
	}
	struct message m = MESSAGE("sign", session, 0);
	word result = put(&m, input, size) ? ask(&m) : CKR_DATA_LEN_RANGE;
	return result ? result : give(&m, signature, length, 1);
}

static word decrypt_init(word session, const word *mechanism, word key) {
	struct message m = MESSAGE("decrypt-init", session, *mechanism);
	put(&m, &key, sizeof key);
	return ask(&m);
}

static word decrypt(word session, const void *input, word size, void *plaintext, word *length) {
	if (!plaintext || *length < size) {
		*length = size;
		return plaintext ? CKR_BUFFER_TOO_SMALL : 0;
	}
	struct message m = MESSAGE("decrypt", session, 0);
	word result = put(&m, input, size) ? ask(&m) : CKR_DATA_LEN_RANGE;
	return result ? result : give(&m, plaintext, length, 1);
}

static word unsupported(void) { return CKR_FUNCTION_NOT_SUPPORTED; }

EXPORT word C_GetFunctionList(void **out);

// The positions are the standard's.
static struct { struct version version; void *at[68]; } functions = {{2, 40}, {
	[0 ... 67] = unsupported,
	[0] = initialize, finalize, get_info, C_GetFunctionList,
	[4] = get_slot_list, get_slot_info, get_token_info, get_mechanism_list, get_mechanism_info,
	[12] = open_session, close_session, close_all_sessions, get_session_info,
	[18] = login, logout,
	[24] = get_attribute_value,
	[26] = find_objects_init, find_objects, find_objects_final,
	[33] = decrypt_init, decrypt,
	[42] = sign_init, sign,
}};

EXPORT word C_GetFunctionList(void **out) {
	*out = &functions;
	return 0;
}
