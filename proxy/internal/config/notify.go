package config

import (
	"slices"

	"countersign/proxy/internal/value/exactjson"
)

func (c *Config) checkNotify() {
	states := []string{"held", "unknown", "succeeded", "failed", "rejected", "expired", "cancelled", "invalidated"}
	for i := range c.Notify {
		n := &c.Notify[i]
		url := n.At.Key("url")
		checkURL(url, n.URL.text)
		if url.Present() && slices.ContainsFunc(c.Notify[:i], func(other Notify) bool { return exactjson.Equal(other.At.Key("url").Value(), url.Value()) }) {
			url.Errorf("this target is listed twice")
		}
		n.At.Key("format").OneOf("webhook", "slack")
		if n.Format == "" {
			n.Format = "webhook"
		}
		if n.Format == "webhook" {
			n.At.Require("secret")
		}
		for _, state := range n.At.Key("states").Items() {
			state.OneOf(states...)
		}
		if n.States == nil {
			n.States = states
		}
		c.adopt(n.URL.secret, n.Secret)
	}
}
