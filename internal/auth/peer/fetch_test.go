package peer_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A repository is a distribution point on loopback.
type repository struct {
	url     string
	asked   atomic.Int64
	handler atomic.Pointer[http.HandlerFunc]
}

func newRepository(t *testing.T) *repository {
	r := new(repository)
	r.serve(http.NotFound)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		handler := *r.handler.Load()
		r.asked.Add(1)
		handler(w, request)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + "/certdist?cmd=crl"
	return r
}

func (r *repository) serve(handler http.HandlerFunc) { r.handler.Store(&handler) }

func (r *repository) publish(list []byte) {
	r.serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(list) })
}

// awaitFetch returns once a fetch that began after the call has been dealt with.
func (r *repository) awaitFetch(t *testing.T) {
	enough := r.asked.Load() + 3
	testkit.Eventually(t, "the list is fetched", func() bool { return r.asked.Load() >= enough })
}

func often(urls ...string) *settings.CRLFetching {
	return &settings.CRLFetching{URLs: urls, DistributionPoints: urls == nil, Refresh: 20 * time.Millisecond, Timeout: 10 * time.Second}
}

func following(t *testing.T, s peer.Settings) peer.Settings {
	ctx, stop := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	t.Cleanup(func() { stop(); watching.Wait() })
	watching.Go(func() { s.Watch(ctx, new(testkit.Log).Logger()) })
	return s
}

func TestAFetchedListIsFollowedButNeverBack(t *testing.T) {
	ca, point := devca.NewSM2("partners"), newRepository(t)
	lost, kept, before := ca.Client("lost"), ca.Client("kept"), ca.CRL(inAnHour())
	block, _ := pem.Decode(before)
	point.publish(block.Bytes)
	s := following(t, testkit.Must(load(nil, often(point.url), ca)))
	expect(t, "the first request", s, lost, nil)

	for _, list := range [][]byte{ca.CRL(inAnHour(), lost), before, nil, devca.NewSM2("partners").CRL(inAnHour())} {
		point.publish(list)
		point.awaitFetch(t)
		expect(t, "revoked", s, lost, peer.ErrBadCertificate)
		expect(t, "not revoked", s, kept, nil)
	}

	point.publish(before)
	reloaded := testkit.Must(load(nil, often(point.url), ca))
	if err := reloaded.TakeOver(s); err != nil {
		t.Fatal(err)
	}
	expect(t, "at once after a reload", reloaded, kept, nil)
	_, err := reloaded.Clients.CRLs.Probe(t.Context())
	expectError(t, err, "older than the one in use")
	expect(t, "revoked, after a reload", reloaded, lost, peer.ErrBadCertificate)
}

func TestAListIsFetchedAgainBeforeItIsDueAndLapsesIfItCannotBe(t *testing.T) {
	t.Parallel()
	ca, point := devca.New("partners"), newRepository(t)
	point.serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(ca.CRL(time.Now().Add(4 * time.Second))) })
	s := following(t, testkit.Must(load(nil, &settings.CRLFetching{URLs: []string{point.url}, Refresh: time.Hour, Timeout: time.Minute}, ca)))
	client := ca.Client("agent")
	for range 45 {
		expect(t, "across its next update", s, client, nil)
		time.Sleep(100 * time.Millisecond)
	}
	point.serve(http.NotFound)
	testkit.Eventually(t, "the list lapses", func() bool { _, err := arrive(s, client); return errors.Is(err, peer.ErrStaleCRL) })
}

func TestOnlyATrustedCertificatesPointsAreFetched(t *testing.T) {
	ca, one, two, bait := devca.New("partners"), newRepository(t), newRepository(t), newRepository(t)
	lost := ca.Client("lost", listedAt(two.url))
	one.publish(ca.CRL(inAnHour()))
	two.publish(ca.CRL(inAnHour(), lost))
	s := following(t, testkit.Must(load(nil, often(), ca)))
	expect(t, "from a stranger", s, devca.New("partners").Client("agent", listedAt(bait.url)), peer.ErrBadCertificate)
	expect(t, "with a point in LDAP too", s, ca.Client("agent", listedAt("ldap:///cn=crl", one.url)), nil)
	expect(t, "in another list that names no scope", s, lost, peer.ErrBadCertificate)
	expect(t, "with a point that fails", s, ca.Client("agent", listedAt(newRepository(t).url)), peer.ErrStaleCRL)
	expect(t, "with no point", s, ca.Client("agent"), peer.ErrStaleCRL)

	configured := following(t, testkit.Must(load(nil, often(one.url), ca)))
	expect(t, "without distribution_points", configured, ca.Client("agent", listedAt(bait.url)), nil)
	if one.awaitFetch(t); bait.asked.Load() != 0 {
		t.Error("a URL was fetched that nobody trusted had named")
	}
}

func TestAFileThatMayBeAPartitionDoesNotSpareTheWaitForACertificatesOwnList(t *testing.T) {
	ca, point := devca.New("partners"), newRepository(t)
	lost := ca.Client("lost", listedAt(point.url))
	point.publish(ca.CRL(inAnHour(), lost))
	s := following(t, testkit.Must(load(files(t, ca.CRL(inAnHour())), often(), ca)))
	expect(t, "at its first request", s, lost, peer.ErrBadCertificate)
	expect(t, "with a point that fails", s, ca.Client("agent", listedAt(newRepository(t).url)), nil)
}

func TestAReloadGoesOnFollowingDistributionPoints(t *testing.T) {
	ca, point := devca.New("partners"), newRepository(t)
	client := ca.Client("agent", listedAt(point.url))
	point.publish(ca.CRL(inAnHour()))
	seldom := &settings.CRLFetching{DistributionPoints: true, Refresh: time.Hour, Timeout: time.Minute}
	running := following(t, testkit.Must(load(nil, seldom, ca)))
	expect(t, "at first", running, client, nil)

	reloaded := testkit.Must(load(nil, often(), ca))
	if err := reloaded.TakeOver(running); err != nil {
		t.Fatal(err)
	}
	point.publish(ca.CRL(inAnHour(), client))
	following(t, reloaded)
	point.awaitFetch(t)
	expect(t, "revoked while it was idle", reloaded, client, peer.ErrBadCertificate)
}

func TestNoListStandsInForOneThatHasNotCome(t *testing.T) {
	old, next, up, down := devca.New("partners"), devca.New("partners"), newRepository(t), newRepository(t)
	up.publish(scoped(next, issuingPoint(true, pointAt(up.url))))
	s := following(t, testkit.Must(load(nil, often(up.url, down.url), old, next)))
	expect(t, "in the list that came", s, next.Client("agent", listedAt(up.url)), nil)
	expect(t, "with no point", s, next.Client("agent"), peer.ErrStaleCRL)
	expect(t, "of the older key", s, old.Client("agent", listedAt(up.url)), peer.ErrStaleCRL)
}

func TestAFetchIsBounded(t *testing.T) {
	ca, point, elsewhere := devca.New("partners"), newRepository(t), newRepository(t)
	elsewhere.publish(ca.CRL(inAnHour()))
	for want, handler := range map[string]http.HandlerFunc{
		"status 302":          http.RedirectHandler(elsewhere.url, http.StatusFound).ServeHTTP,
		"over 16 MiB":         func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 17<<20)) },
		"neither DER nor PEM": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>")) },
		"no whole answer in":  func(w http.ResponseWriter, r *http.Request) { w.(http.Flusher).Flush(); <-r.Context().Done() },
	} {
		point.serve(handler)
		fetching := often(point.url)
		if want == "no whole answer in" {
			fetching.Timeout = 200 * time.Millisecond
		}
		_, err := testkit.Must(load(nil, fetching, ca)).Clients.CRLs.Probe(t.Context())
		expectError(t, err, want)
	}

	var urls []string
	for i := range settings.MaxCRLURLs + 1 {
		urls = append(urls, fmt.Sprint(point.url, i))
	}
	_, err := arrive(testkit.Must(load(nil, &settings.CRLFetching{DistributionPoints: true, Timeout: time.Millisecond}, ca)), ca.Client("agent", listedAt(urls...)))
	expectError(t, err, "since 256 URLs already are")
}

func TestANewerKeysListDoesNotStandInForACertificatesOwnPoint(t *testing.T) {
	old, next, point := devca.New("partners"), devca.New("partners"), newRepository(t)
	lost := old.Client("lost", listedAt(point.url))
	point.publish(old.CRL(inAnHour(), lost))
	s := following(t, testkit.Must(load(files(t, next.CRL(inAnHour())), often(), old, next)))
	expect(t, "revoked at its point", s, lost, peer.ErrBadCertificate)
	expect(t, "with a point that fails", s, old.Client("agent", listedAt(newRepository(t).url)), peer.ErrStaleCRL)

	shared := newRepository(t)
	shared.publish(next.CRL(inAnHour()))
	expect(t, "with the newer key's list at its point", s, old.Client("agent", listedAt(newRepository(t).url, shared.url)), nil)
}
