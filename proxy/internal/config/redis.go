package config

import (
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"countersign/proxy/internal/value/yamlfile"
)

// Redis says how to use the servers that a redis:// or rediss:// state names.
type Redis struct {
	Username        string        `yaml:"username"`
	Password        *Secret       `yaml:"password"`
	TLS             *ClientTLS    `yaml:"tls"`
	Cluster         bool          `yaml:"cluster"`
	Sentinel        *Sentinel     `yaml:"sentinel"`
	ConfirmReplicas int           `yaml:"confirm_replicas"`
	Prefix          string        `yaml:"prefix"`
	Timeout         time.Duration `yaml:"timeout"`

	// From the URL.
	Addresses []string
	Database  int
	UsesTLS   bool
}

// Sentinel names the primary that the Sentinels watch, and logs in to them.
type Sentinel struct {
	Master   string  `yaml:"master,required"`
	Username string  `yaml:"username"`
	Password *Secret `yaml:"password"`
}

// Several tries of a commit must fit in the life of its receipt.
const maxRedisTimeout = 10 * time.Second

var (
	redisURL    = regexp.MustCompile(`^(?i:redis(s?))://([^/?#\s]+)(?:/([0-9]{0,4}))?$`)
	redisHost   = regexp.MustCompile(`^(?:([\w.-]+)|\[([0-9A-Fa-f:.]+)\])(?::([0-9]{1,5}))?$`)
	redisPrefix = regexp.MustCompile(`^[\w.:-]{1,64}$`)
)

func (c *Config) checkState() {
	r, at := &c.Redis, c.At.Key("redis")
	if !c.UsesRedis() {
		c.resolve(&c.State)
		if at.Present() {
			at.Errorf(`needs a "state" that is a redis:// or rediss:// URL`)
		}
		return
	}
	if !r.readURL(c.At.Key("state"), c.State) {
		return
	}
	c.adopt(r.Password)
	c.checkClientTLS(at.Key("tls"), r.TLS)
	if r.Sentinel != nil {
		c.adopt(r.Sentinel.Password)
	}
	switch {
	case r.Cluster && r.Sentinel != nil:
		at.Errorf(`give "cluster" or "sentinel", not both`)
	case r.Cluster && r.Database != 0:
		c.At.Key("state").Errorf("a Cluster has only database 0; tell deployments apart with redis.prefix")
	case !r.Cluster && r.Sentinel == nil && len(r.Addresses) > 1:
		c.At.Key("state").Errorf("several hosts need redis.cluster or redis.sentinel")
	}
	if r.TLS != nil && !r.UsesTLS {
		at.Key("tls").Errorf(`needs a "state" that begins with rediss://`)
	}
	if r.Username != "" {
		at.Require("password")
	}
	if !redisPrefix.MatchString(r.Prefix) {
		at.Key("prefix").Errorf("expected at most 64 letters, digits and the signs _ . : -")
	}
	if r.Timeout > maxRedisTimeout {
		at.Key("timeout").Errorf("at most %s", maxRedisTimeout)
	}
}

// readURL never repeats the URL in a message, because it may hold a password.
// net/url does not take a list of hosts.
func (r *Redis) readURL(at *yamlfile.Node, text string) bool {
	if strings.Contains(text, "@") {
		at.Errorf("a URL cannot hold a credential; give redis.username, and redis.password as a secret")
		return false
	}
	url := redisURL.FindStringSubmatch(text)
	if url == nil {
		at.Errorf(`expected a folder, or redis://HOST[:PORT][,HOST[:PORT]…][/DATABASE] (rediss:// for TLS); options go under "redis"`)
		return false
	}
	r.UsesTLS = url[1] != ""
	r.Database, _ = strconv.Atoi(url[3]) // absent is 0
	for i, address := range strings.Split(url[2], ",") {
		host := redisHost.FindStringSubmatch(address)
		if host == nil {
			at.Errorf("host %d of the URL is not HOST or HOST:PORT", i+1)
			return false
		}
		port := host[3]
		if port == "" && r.Sentinel != nil {
			port = "26379"
		} else if port == "" {
			port = "6379"
		}
		r.Addresses = append(r.Addresses, net.JoinHostPort(host[1]+host[2], port))
	}
	return true
}
