package backend

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"davit.dev/davit/internal/model/report"
)

// WithoutReply returns the part of a failed request's error that the network
// gave. Parsers, of HTTP as of XML, quote what they could not read.
func WithoutReply(err error) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return untrusted
	}
	if report.IsRefusal(err) {
		return err
	}
	for _, plain := range []error{context.Canceled, context.DeadlineExceeded, io.EOF, io.ErrUnexpectedEOF, http.ErrSchemeMismatch} {
		if errors.Is(err, plain) {
			return plain
		}
	}
	// Cut short is what it most often is, and so callers try again.
	return s3Error{"the server's reply is broken, or in another protocol", io.ErrUnexpectedEOF}
}

// inOwnWords keeps of an answer only its status, and its code if that is one of S3's.
func inOwnWords(answer minio.ErrorResponse) minio.ErrorResponse {
	own := minio.ErrorResponse{StatusCode: answer.StatusCode, Code: answer.Code}
	// For a code that it knows, the library has a sentence. Any other it repeats.
	if own.Code != "" && !strings.Contains(own.Error(), own.Code) {
		return own
	}
	own.Message = http.StatusText(own.StatusCode) + "."
	if !slices.Contains(slices.Concat(transientCodes, fullCodes, []string{expiredCode}), own.Code) {
		own.Code = "an error"
	}
	return own
}
