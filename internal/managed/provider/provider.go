// Package provider makes and destroys the things that managed resources stand
// for. It knows nothing of claims, policies or the cluster.
package provider

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"davit.dev/davit/api/v1alpha1"
)

// ErrCannotScope means that a server has no credentials to give that reach one resource alone.
var ErrCannotScope = errors.New("the store cannot limit credentials to one bucket, so none are handed out")

// External is one bucket or database. Each method can be repeated, and finishes
// what an interrupted call began.
type External interface {
	// Exists reports whether any part of it is there.
	Exists(ctx context.Context) (bool, error)
	// Ensure creates it, or brings it back to its spec. It keeps all data.
	Ensure(ctx context.Context) error
	// Delete destroys it, with its data. It returns nil only once Exists is false.
	Delete(ctx context.Context) error
	// Grant returns credentials that reach nothing else. Those that the holder
	// has are kept for as long as they are good.
	Grant(ctx context.Context, holder string, held Values) (Values, error)
	// Revoke ends the credentials of one holder, or of Everyone. Those that
	// expire by themselves may last until then.
	Revoke(ctx context.Context, holder string) error
}

// Everyone stands for all holders, those of other clusters too.
const Everyone = ""

// Values are the contents of a Secret.
type Values map[string]string

// ValuesOf reads a Secret's data. A value that came from a file or from echo
// ends in a newline, which is no part of it.
func ValuesOf(data map[string][]byte) Values {
	values := Values{}
	for key, value := range data {
		values[key] = strings.TrimRight(string(value), "\r\n")
	}
	return values
}

// Data is the inverse of ValuesOf. It leaves out what is empty.
func (v Values) Data() map[string][]byte {
	data := map[string][]byte{}
	for key, value := range v {
		if value != "" {
			data[key] = []byte(value)
		}
	}
	return data
}

// Dialer makes every connection to a server.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// Access is the way into a server.
type Access struct {
	// Admin is the Secret that credentialsRef names.
	Admin Values
	Dial  Dialer
}

func (a Access) require(reference v1alpha1.SecretReference, keys ...string) error {
	for _, key := range keys {
		if a.Admin[key] == "" {
			return fmt.Errorf("Secret %s has no key %q; it needs %s", reference, key, strings.Join(keys, " and "))
		}
	}
	return nil
}

// New returns the external resource of a name. It makes no connection.
func New(spec v1alpha1.Provider, name string, access Access) (External, error) {
	switch {
	case spec.S3 != nil:
		return NewBucket(spec.S3, name, access)
	case spec.Postgres != nil:
		return newDatabase(spec.Postgres, name, access)
	}
	return nil, errors.New("it has no provider that this davit knows; set spec.s3 or spec.postgres")
}

func confirmGone(ctx context.Context, e External) error {
	exists, err := e.Exists(ctx)
	if exists {
		return errors.New("the server still has it")
	}
	return err
}
