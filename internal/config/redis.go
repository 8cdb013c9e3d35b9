package config

import (
	"net"
	"strings"

	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

type redisEntry struct {
	Addresses []string     `yaml:"addresses"`
	Account   accountEntry `yaml:",inline"`
	Sentinel  *struct {
		Master  string       `yaml:"master"`
		Account accountEntry `yaml:",inline"`
	} `yaml:"sentinel"`
	TLS             *tlsEntry `yaml:"tls"`
	Prefix          string    `yaml:"prefix"`
	Timeout         Duration  `yaml:"timeout"`
	WaitForReplicas Count     `yaml:"wait_for_replicas"`
	VouchForFsync   bool      `yaml:"vouch_for_fsync"`
}

type accountEntry struct {
	Username     string `yaml:"username"`
	PasswordFile string `yaml:"password_file"`
	PasswordEnv  string `yaml:"password_env"`
}

func (d *document) redis(entry *redisEntry) *redisstore.Options {
	options := &redisstore.Options{
		Addresses: entry.Addresses, Account: d.account("redis", entry.Account), Prefix: entry.Prefix,
		Timeout: entry.Timeout.Duration, WaitForReplicas: int(entry.WaitForReplicas), VouchForFsync: entry.VouchForFsync,
	}
	d.require(len(entry.Addresses) > 0, "redis.addresses", "needs at least one host and port")
	for _, address := range entry.Addresses {
		// Not quoted: a URL here may hold a password.
		_, _, err := net.SplitHostPort(address)
		d.require(err == nil && !strings.ContainsAny(address, "/@"), "redis.addresses", "each must be a host and port, such as 127.0.0.1:6379")
	}
	d.require(entry.WaitForReplicas >= 0, "redis.wait_for_replicas", "may not be negative")
	if sentinel := entry.Sentinel; sentinel != nil {
		d.require(sentinel.Master != "", "redis.sentinel.master", "is missing")
		options.SentinelMaster, options.Sentinels = sentinel.Master, d.account("redis.sentinel", sentinel.Account)
	}
	options.TLS = d.clientTLS("redis.tls", entry.TLS)
	return options
}

func (d *document) account(key string, entry accountEntry) redisstore.Account {
	if entry == (accountEntry{}) {
		return redisstore.Account{}
	}
	return redisstore.Account{Username: entry.Username, Password: d.secret(key+".password", "password", entry.PasswordFile, entry.PasswordEnv)}
}
