package backend

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"syscall"

	"github.com/minio/minio-go/v7"

	"davit.dev/davit/internal/model/report"
)

// Codes that come with a 4xx status, and yet may pass.
var transientCodes = []string{"RequestTimeout", "BadDigest", "IncompleteBody", "ConditionalRequestConflict", "OperationAborted"}

const expiredCode = "ExpiredToken"

var fullCodes = []string{"XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded"}

// s3Error is the server's answer, and matches the standard error that means the same.
type s3Error struct {
	text string
	is   error
}

func (e s3Error) Error() string { return e.text }
func (e s3Error) Unwrap() error { return e.is }

// explain turns the client's error into one that keeps Backend's promises.
func (s *s3) explain(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, errShortObject) {
		return io.ErrUnexpectedEOF
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s: %w; give its CA with --cacert or AWS_CA_BUNDLE", s.host, untrusted)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("%s does not speak TLS; use s3:http:// if that is intended", s.host)
	}
	response, answered := errors.AsType[minio.ErrorResponse](err)
	switch {
	case report.IsRefusal(err): // The dialer's, which will not change its mind.
		return WithoutReply(err)
	case s.config.Discreet && answered:
		response = inOwnWords(response)
	case s.config.Discreet:
		err = WithoutReply(err)
	}
	if !answered {
		return transientError(fmt.Sprintf("reach %s: %v", s.host, err))
	}
	text := fmt.Sprintf("%s answered %s: %s", s.host, response.Code, response.Error())
	switch status := response.StatusCode; {
	case slices.Contains(fullCodes, response.Code):
		return s3Error{text + " Make room in bucket " + s.bucket, syscall.ENOSPC}
	case isTransient(status, response.Code): // whatever a failing server's code says
		return transientError(fmt.Sprintf("%s (HTTP %d)", text, status))
	case response.Code == minio.NoSuchKey, response.Code == minio.NoSuchBucket:
		return s3Error{text, fs.ErrNotExist}
	case status == http.StatusPreconditionFailed:
		return s3Error{text, fs.ErrExist}
	case status == http.StatusRequestedRangeNotSatisfiable:
		return s3Error{text, io.ErrUnexpectedEOF}
	case response.Code == expiredCode && s.config.Provider != nil:
		s.credentials.Expire()
		return transientError(text)
	case status == http.StatusForbidden, status == http.StatusUnauthorized:
		return s3Error{text + " Check the S3 credentials and their rights on bucket " + s.bucket, fs.ErrPermission}
	}
	return s3Error{text: text}
}

func isTransient(status int, code string) bool {
	return status >= http.StatusInternalServerError && status != http.StatusNotImplemented ||
		status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || slices.Contains(transientCodes, code)
}
