package draft

import (
	"testing"
)

func TestARepositoryIsKnownUnderAnyNameOfItsServer(t *testing.T) {
	for location, want := range map[string]bool{
		"s3:http://minio.storage:9000/vault/shop/\n": true,
		"s3:s3.example.com/vault/shop":               true,
		"s3:https://s3.example.com/vault/other":      false,
		"/vault/shop":                                false,
		"":                                           false,
	} {
		if got := sameRepository(location, "s3:https://s3.example.com/vault/shop"); got != want {
			t.Errorf("%q: got %t", location, got)
		}
	}
}
