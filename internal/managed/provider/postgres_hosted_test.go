package provider

import (
	"strings"
	"testing"

	"davit.dev/davit/internal/managed/providertest"
	"davit.dev/davit/test/lab/postgrestest"
)

func TestPostgresAsCloudsSetItUp(t *testing.T) {
	t.Parallel()
	p, ctx := providertest.Postgres{Server: postgrestest.Start(t)}, t.Context()
	asSuperuser := func(statements ...string) {
		t.Helper()
		_, err := postgrestest.Query(ctx, p.URI(postgrestest.Superuser, "template1"), statements...)
		must(t, err)
	}
	wantUsable := func(s subject) {
		t.Helper()
		must(t, s.Ensure(ctx))
		must(t, p.Write(ctx, s.grant("a", nil), s.name, "a new table"))
		must(t, s.Delete(ctx))
	}
	wantAdvice := func(s subject, advice string) {
		t.Helper()
		if err := s.Ensure(ctx); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("%s: got %v, want advice on %s", s.name, err, advice)
		}
	}

	// Azure keeps the schema public of every database for a role of its own.
	asSuperuser("CREATE ROLE cloud_admin", "ALTER SCHEMA public OWNER TO cloud_admin", "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	wantAdvice(open(t, p, p.Spec(), "kept-schema"), "cloud_admin")
	asSuperuser("GRANT cloud_admin TO admin")
	wantUsable(open(t, p, p.Spec(), "kept-schema"))

	// Aiven and DigitalOcean have no database postgres.
	asSuperuser("ALTER DATABASE postgres RENAME TO defaultdb")
	wantUsable(open(t, p, p.Spec(), "no-postgres"))

	asSuperuser("ALTER DATABASE defaultdb RENAME TO rdb")
	wantAdvice(open(t, p, p.Spec(), "neither"), "maintenanceDatabase")
	spec := p.Spec()
	spec.Postgres.MaintenanceDatabase = "rdb"
	wantUsable(open(t, p, spec, "neither"))
	for _, name := range []string{"rdb", "defaultdb"} {
		if _, err := New(spec, name, Access{Admin: p.Admin()}); err == nil {
			t.Errorf("the server's own database %s can be taken over", name)
		}
	}
}
