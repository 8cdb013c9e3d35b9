//go:build cgo && unix

package sdf

/*
#cgo linux LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// Handles cross into Go as integers: to some vendors they are, and Go's
// collector must not take one for a pointer.
typedef uintptr_t handle;

static void *load(const char *path, char **error) {
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!library) *error = strdup(dlerror()); // here, since dlerror is per thread
	return library;
}

static int open_device(void *f, handle *device) { return ((int (*)(void **))f)((void **)device); }
static int open_session(void *f, handle device, handle *session) { return ((int (*)(void *, void **))f)((void *)device, (void **)session); }
static int close_handle(void *f, handle h) { return ((int (*)(void *))f)((void *)h); }
static int get_right(void *f, handle s, unsigned index, unsigned char *password, unsigned length) {
	return ((int (*)(void *, unsigned, unsigned char *, unsigned))f)((void *)s, index, password, length);
}
static int release_right(void *f, handle s, unsigned index) { return ((int (*)(void *, unsigned))f)((void *)s, index); }
static int export_key(void *f, handle s, unsigned index, void *out) { return ((int (*)(void *, unsigned, void *))f)((void *)s, index, out); }
static int sign(void *f, handle s, unsigned index, unsigned char *e, unsigned length, void *out) {
	return ((int (*)(void *, unsigned, unsigned char *, unsigned, void *))f)((void *)s, index, e, length, out);
}
static int decrypt(void *f, handle s, unsigned index, void *cipher, unsigned char *out, unsigned *length) {
	const unsigned sm2_encryption = 0x00020800; // SGD_SM2_3
	return ((int (*)(void *, unsigned, unsigned, void *, unsigned char *, unsigned *))f)((void *)s, index, sm2_encryption, cipher, out, length);
}
*/
import "C"

import (
	"fmt"
	"path/filepath"
	"sync"
	"unsafe"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/internal/driver"
)

type handle = C.handle

// outputSize is well above any vendor's structure, whatever its field width.
const outputSize = 1024

// A library that only signs may lack these. The second is an extension of the standard.
const exportEncryptionKeyName, decryptName = "SDF_ExportEncPublicKey_ECC", "SDF_InternalDecrypt_ECC"

// A library is loaded once, and shared by the keys that use it.
type library struct {
	path string
	fn   struct {
		openDevice, closeDevice, openSession, closeSession, getRight, releaseRight, exportKey, sign unsafe.Pointer
		exportEncryptionKey, decrypt                                                                unsafe.Pointer // or nil
	}

	// A device opens only once, and opening and closing sessions may not be thread-safe.
	mu     sync.Mutex
	device handle

	users driver.Users
}

var (
	librariesMu sync.Mutex
	libraries   = map[unsafe.Pointer]*library{} // never unloaded: a hung call may still be inside
)

func loadLibrary(path string) (*library, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	var problem *C.char
	loaded := C.load(cPath, &problem)
	if loaded == nil {
		defer C.free(unsafe.Pointer(problem))
		return nil, fmt.Errorf("loading the SDF library: %s", C.GoString(problem))
	}

	librariesMu.Lock()
	defer librariesMu.Unlock()
	if libraries[loaded] != nil {
		return libraries[loaded], nil
	}
	l := &library{path: path}
	for name, fn := range map[string]*unsafe.Pointer{
		"SDF_OpenDevice": &l.fn.openDevice, "SDF_CloseDevice": &l.fn.closeDevice,
		"SDF_OpenSession": &l.fn.openSession, "SDF_CloseSession": &l.fn.closeSession,
		"SDF_GetPrivateKeyAccessRight": &l.fn.getRight, "SDF_ReleasePrivateKeyAccessRight": &l.fn.releaseRight,
		"SDF_ExportSignPublicKey_ECC": &l.fn.exportKey, "SDF_InternalSign_ECC": &l.fn.sign,
	} {
		if *fn = lookUp(loaded, name); *fn == nil {
			return nil, fmt.Errorf("%s is not an SDF library: it lacks %s", path, name)
		}
	}
	l.fn.exportEncryptionKey, l.fn.decrypt = lookUp(loaded, exportEncryptionKeyName), lookUp(loaded, decryptName)
	libraries[loaded] = l
	return l, nil
}

func lookUp(library unsafe.Pointer, name string) unsafe.Pointer {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	return C.dlsym(library, cName)
}

// attach opens the device for its first user. For one that could not let go,
// because of a hung call, it tries for a new handle beside the old.
func (l *library) attach(user any) error {
	return l.users.Join(user, func(first, again bool) error {
		if !first && !again {
			return nil
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		var device handle
		if result := status(C.open_device(l.fn.openDevice, &device)); result == success {
			l.device = device
		} else if first {
			return fmt.Errorf("%w: opening it: %w", hsmpool.ErrDeviceLost, result)
		}
		return nil
	})
}

// detach closes the device with its last user, so that the next opens it afresh.
func (l *library) detach(user any) {
	l.users.Leave(user, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		C.close_handle(l.fn.closeDevice, l.device)
	})
}

func (l *library) openSession() (session handle, result status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	result = status(C.open_session(l.fn.openSession, l.device, &session))
	return session, result
}

func (l *library) closeSession(session handle) {
	l.mu.Lock()
	defer l.mu.Unlock()
	C.close_handle(l.fn.closeSession, session)
}

func (l *library) getRight(session handle, index uint32, password string) status {
	text := append([]byte(password), 0) // for vendors who ignore the length
	return status(C.get_right(l.fn.getRight, session, C.uint(index), (*C.uchar)(&text[0]), C.uint(len(password))))
}

func (l *library) releaseRight(session handle, index uint32) {
	C.release_right(l.fn.releaseRight, session, C.uint(index))
}

func (l *library) exportKey(session handle, index uint32, encryption bool) ([]byte, status) {
	out, export := make([]byte, outputSize), l.fn.exportKey
	if encryption {
		export = l.fn.exportEncryptionKey
	}
	return out, status(C.export_key(export, session, C.uint(index), unsafe.Pointer(&out[0])))
}

func (l *library) sign(session handle, index uint32, digest []byte) ([]byte, status) {
	out := make([]byte, outputSize)
	return out, status(C.sign(l.fn.sign, session, C.uint(index), (*C.uchar)(unsafe.SliceData(digest)), C.uint(len(digest)), unsafe.Pointer(&out[0])))
}

func (l *library) decrypt(session handle, index uint32, cipher []byte) ([]byte, status) {
	in := append(cipher, make([]byte, outputSize)...) // for vendors whose structure has a fixed size
	out, length := make([]byte, len(in)), C.uint(len(in))
	result := status(C.decrypt(l.fn.decrypt, session, C.uint(index), unsafe.Pointer(&in[0]), (*C.uchar)(&out[0]), &length))
	return out[:min(int(length), len(out))], result
}
