package repo

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"davit.dev/davit/internal/store/backend"
)

func packNumber(i int) ID { return Hash(fmt.Append(nil, i)) }

func TestAuditsAreBounded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		packs int
		size  int64
		due   int
	}{
		"a small repository": {3, packTarget, 3},
		"the least":          {40, packTarget, 4},
		"a hundredth":        {1000, packTarget, 10},
		"the most":           {6400, packTarget, 32},
		"many small packs":   {1024, 1, 512},
	} {
		spans := map[ID]span{}
		for i := range c.packs {
			spans[packNumber(i)] = span{0, c.size}
		}
		if due, next := chooseAudit(spans, nil); len(due) != c.due || len(next) != c.packs {
			t.Errorf("%s: %d packs are due, of %d", name, len(due), len(next))
		}
	}
}

func TestTheLeastRecentlyCheckedPacksComeFirstWhilePacksComeAndGo(t *testing.T) {
	t.Parallel()
	spans, checked := map[ID]span{}, map[ID]int{}
	var queue packQueue
	for round := range 60 {
		// More is new each time than an audit reads.
		for i := range 6 {
			pack := packNumber(6*round + i)
			spans[pack], checked[pack] = span{0, packTarget}, round-1
		}
		delete(spans, packNumber(3*round))
		var due idSet
		due, queue = chooseAudit(spans, queue)
		for pack := range due {
			for waiting := range spans {
				if !due.has(waiting) && checked[waiting] < checked[pack] {
					t.Fatalf("round %d reads a pack of round %d before one of round %d", round, checked[pack], checked[waiting])
				}
			}
		}
		for pack := range due {
			checked[pack] = round
		}
	}
}

func TestAuditRecordsOfConcurrentBackupsAreMerged(t *testing.T) {
	t.Parallel()
	r, ctx := newTestRepository(t), t.Context()
	save := func(log *auditLog, app string, packs packQueue, others ...string) {
		log.advance(app, packs, others)
		r.saveAuditLog(ctx, log)
	}
	save(r.loadAuditLog(ctx), "shop", packQueue{1, 2})
	save(r.loadAuditLog(ctx), "deleted", packQueue{9}, "shop")
	one, other := r.loadAuditLog(ctx), r.loadAuditLog(ctx)
	save(one, "shop", packQueue{2, 1}, "shop")
	save(other, "wiki", packQueue{3}, "shop")
	check(t, r.save(ctx, fileOf(backend.Audit, packNumber(0)), []byte("rot")))
	newer, err := r.saveDocument(ctx, backend.Audit, []byte(`{"version": 2, "queues": ["of another shape"]}`))
	check(t, err)
	_, err = r.GC(ctx, GCOptions{})
	check(t, err)

	save(r.loadAuditLog(ctx), "blog", packQueue{4}, "shop", "wiki")
	got, want := r.loadAuditLog(ctx), map[string]packQueue{"shop": {2, 1}, "wiki": {3}, "blog": {4}}
	if !maps.EqualFunc(got.queues, want, func(q auditQueue, packs packQueue) bool { return slices.Equal(q.Packs, packs) }) {
		t.Errorf("the queues are %v", got.queues)
	}
	if files, _ := r.list(ctx, backend.Audit); len(files) != 2 || files[0].id != newer && files[1].id != newer {
		t.Errorf("want one record beside a newer davit's, got %v", files)
	}
}
