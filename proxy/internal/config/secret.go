package config

import (
	"fmt"
	"os"
	"strings"

	"countersign/proxy/internal/value/yamlfile"
)

// Secret is a reference to a credential in an environment variable or a file. Printing a Secret
// shows only the reference, never the credential.
type Secret struct {
	at   *yamlfile.Node
	env  string
	path string
	file *Watched[string]
}

// UnmarshalNode reads {env: NAME} or {file: PATH}.
func (s *Secret) UnmarshalNode(n *yamlfile.Node) {
	s.at = n
	var source struct {
		Env  string `yaml:"env"`
		File string `yaml:"file"`
	}
	if n.IsMapping() {
		n.Decode(&source)
	}
	if (source.Env == "") == (source.File == "") {
		n.Errorf("a secret is {env: NAME} or {file: PATH}, never the value itself")
	}
	s.env, s.path = source.Env, source.File
}

func (s *Secret) watch() {
	if s.path != "" {
		s.file = Watch(s.path, func(data []byte) (string, error) { return string(yamlfile.Text(data)), nil })
	}
}

// Reveal returns the credential's current value, without surrounding white space.
func (s *Secret) Reveal() (string, error) {
	value := os.Getenv(s.env)
	if s.file != nil {
		var err error
		if value, err = s.file.Get(); err != nil {
			return "", err
		}
	}
	if value = strings.TrimSpace(value); value == "" {
		return "", fmt.Errorf("%s is empty or not set", s)
	}
	return value, nil
}

func (s *Secret) String() string {
	if s.path != "" {
		return "the file " + s.path
	}
	return "the environment variable " + s.env
}

// GoString keeps %#v from printing a file's cached content.
func (s *Secret) GoString() string { return s.String() }

// Name is a value that can be given as plain text or as a secret, such as a user name or a client
// id. Some providers use the name itself as the credential.
type Name struct {
	text   string
	secret *Secret
}

// UnmarshalNode reads text or a secret.
func (m *Name) UnmarshalNode(n *yamlfile.Node) {
	if n.IsMapping() {
		n.Decode(&m.secret)
	} else {
		n.Decode(&m.text)
	}
}

// Reveal returns the name's current value.
func (m Name) Reveal() (string, error) {
	if m.secret != nil {
		return m.secret.Reveal()
	}
	return m.text, nil
}

// IsSecret reports whether the name was given as a secret.
func (m Name) IsSecret() bool { return m.secret != nil }
