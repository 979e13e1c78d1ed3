package cluster

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// This file tells the API server's errors apart. Admission plugins all refuse
// with the reason Forbidden and no cause, so their messages are all there is to
// go by. No other code may match a server's text.

// says reports whether err is a status with this reason and any of the phrases in its message.
func says(err error, reason metav1.StatusReason, phrases ...string) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || status.Status().Reason != reason {
		return false
	}
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(status.Status().Message, phrase) })
}

func invalidFields(err error) []metav1.StatusCause {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return nil
	}
	return status.Status().Details.Causes
}

// IsPassing reports whether the same request may well succeed in a moment.
func IsPassing(err error) bool {
	return apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) ||
		utilnet.IsProbableEOF(err) || utilnet.IsConnectionReset(err) || utilnet.IsHTTP2ConnectionLost(err)
}

// IsInvalidField reports whether validation refused a field whose path begins with any of these, such as "spec.clusterIP".
func IsInvalidField(err error, paths ...string) bool {
	return slices.ContainsFunc(invalidFields(err), func(cause metav1.StatusCause) bool {
		return slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(cause.Field, path) })
	})
}

// IsAlreadyAllocated reports whether another Service holds the IP address or node port that was asked for.
func IsAlreadyAllocated(err error) bool {
	return slices.ContainsFunc(invalidFields(err), func(cause metav1.StatusCause) bool {
		return strings.Contains(cause.Message, "already allocated")
	})
}

// ViolatesPodSecurity reports whether the namespace's Pod Security level refused a pod.
func ViolatesPodSecurity(err error) bool {
	return says(err, metav1.StatusReasonForbidden, "violates PodSecurity")
}

// ViolatesSecurityConstraints reports whether OpenShift's security context constraints refused a pod.
func ViolatesSecurityConstraints(err error) bool {
	return says(err, metav1.StatusReasonForbidden, "security context constraint")
}

// ExceedsQuota reports whether a ResourceQuota has no room for the object.
func ExceedsQuota(err error) bool { return says(err, metav1.StatusReasonForbidden, "exceeded quota") }

// ViolatesResourceLimits reports whether a ResourceQuota or a LimitRange refused the object, for any reason.
func ViolatesResourceLimits(err error) bool {
	return says(err, metav1.StatusReasonForbidden, "quota", "usage per", "ratio per")
}

// IsNamespaceUnready reports whether a new namespace still lacks a service account, or the status of a quota.
func IsNamespaceUnready(err error) bool {
	return says(err, metav1.StatusReasonForbidden, "error looking up service account", "status unknown for quota")
}

// LacksPriorityClass reports whether admission does not know a pod's PriorityClass, which may be too new for its cache.
func LacksPriorityClass(err error) bool {
	return says(err, metav1.StatusReasonForbidden, "no PriorityClass with name")
}

// LacksPermission reports whether authorization refused the request, rather than admission.
func LacksPermission(err error) bool { return says(err, metav1.StatusReasonForbidden, "User ") }

// IsKindNotServed reports whether the kind was not found, rather than the object.
func IsKindNotServed(err error) bool {
	return says(err, metav1.StatusReasonNotFound, "could not find the requested resource")
}

// IsStaleWrite reports whether a conflict came from a concurrent change, rather than from who owns a field.
func IsStaleWrite(err error) bool {
	return says(err, metav1.StatusReasonConflict, "the object has been modified", "might have been modified")
}

// IsWebhookDown reports whether the server could not get an answer from an admission webhook.
func IsWebhookDown(err error) bool {
	return says(err, metav1.StatusReasonInternalError, "failed calling webhook")
}

// IsMalformedApply reports whether an applied manifest does not fit its schema, which the server takes for a fault of its own.
func IsMalformedApply(err error) bool {
	return says(err, metav1.StatusReasonInternalError, "typed patch object") || says(err, metav1.StatusReasonUnknown, "typed patch object")
}

// isUpgradeRefused goes by the text, since client-go gives SPDY's errors no type.
func isUpgradeRefused(err error) bool {
	if err == nil {
		return false
	}
	text := strings.ToLower(err.Error())
	return strings.Contains(text, "unable to upgrade connection") || strings.Contains(text, "upgrade request required")
}

// withoutQuery takes a request's query out of an error that quotes it. client-go
// flattens the url.Error into text, so the chain is dropped only if it has to be.
func withoutQuery(err error, target *url.URL) error {
	if err == nil || !strings.Contains(err.Error(), target.RawQuery) {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), "?"+target.RawQuery, ""))
}
