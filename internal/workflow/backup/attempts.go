package backup

import (
	"context"
	"errors"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
)

// maxAttempts allows for damage that a damaged folder's listing hid from the first one.
const maxAttempts = 3

// untilSound takes a backup again while it finds that it relies on damaged data,
// which the next attempt stores afresh. The report is the last attempt's.
func untilSound(ctx context.Context, take func(last bool) (*Report, error)) (*Report, error) {
	var added int64
	var damage error
	for attempt := 1; ; attempt++ {
		rep, err := take(attempt == maxAttempts)
		added += rep.AddedBytes
		if errors.Is(err, archive.ErrUnsound) && attempt < maxAttempts {
			damage = err
			report.Notef(ctx, "Taking the backup again, since %v.", err)
			continue
		}
		rep.AddedBytes = added
		if err == nil && damage != nil && len(rep.Findings.With(report.BackupDamaged)) == 0 {
			rep.Record(report.DamageMended.Newf("the backup stored some data again, since %v", damage).
				Remedyf("look for more with 'davit repo check --read-data', and check the store"))
		}
		rep.Finish(err)
		return rep, err
	}
}
