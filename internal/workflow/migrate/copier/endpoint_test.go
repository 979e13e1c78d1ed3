package copier

import (
	"slices"
	"testing"

	"davit.dev/davit/internal/volumes/transfer"
	"davit.dev/davit/internal/workflow/migrate/settings"
)

func TestTheEndpointsThatAreTried(t *testing.T) {
	type kinds = []settings.EndpointType
	for name, c := range map[string]struct {
		config       settings.Config
		servesRoutes bool
		want         kinds // none for a refusal
	}{
		"the default":            {settings.Config{}, false, kinds{settings.PortForward}},
		"the default, on Routes": {settings.Config{}, true, kinds{settings.Route, settings.PortForward}},
		"a chosen Route":         {settings.Config{Endpoint: settings.Route}, true, kinds{settings.Route}},
		"a Route's address":      {settings.Config{EndpointAddress: "nat"}, true, kinds{settings.Route}},
		"a NodePort":             {settings.Config{Endpoint: settings.NodePort}, true, kinds{settings.NodePort}},
		"no Routes":              {settings.Config{Endpoint: settings.Route}, false, nil},
		"a relay's address":      {settings.Config{EndpointAddress: "nat"}, false, nil},
	} {
		var got kinds
		if first, err := chooseEndpoint(c.config, "new", c.servesRoutes); err == nil {
			for _, a := range attemptsFrom(first, c.config) {
				got = append(got, a.kind)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAChosenAddressKeepsThePortAndServerName(t *testing.T) {
	own := transfer.Endpoint{Addresses: []string{"node:30000"}, ServerName: "route"}
	for address, want := range map[string]string{
		"": "node:30000", "nat": "nat:30000", "nat:1": "nat:1", "2001:db8::1": "[2001:db8::1]:30000",
	} {
		if got := reachedAt(own, address); !slices.Equal(got.Addresses, []string{want}) || got.ServerName != own.ServerName {
			t.Errorf("at %q: got %+v, want %s", address, got, want)
		}
	}
}
