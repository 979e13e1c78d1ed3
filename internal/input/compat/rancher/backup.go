package rancher

import (
	"encoding/json"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/report"
)

// BackupRequest is what davit takes from one of Rancher's Backup resources.
type BackupRequest struct {
	Name             string
	ResourceSetNames []string
	// Findings name each field that was not acted on, and what to use instead.
	Findings report.Findings
}

type backupResource struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            struct {
		ResourceSetName            string   `json:"resourceSetName"`
		ResourceSetNames           []string `json:"resourceSetNames"`
		EncryptionConfigSecretName string   `json:"encryptionConfigSecretName"`
		Schedule                   string   `json:"schedule"`
		RetentionCount             int64    `json:"retentionCount"`
		StorageLocation            struct {
			S3 map[string]json.RawMessage `json:"s3"`
		} `json:"storageLocation"`
	} `json:"spec"`
	Status json.RawMessage `json:"status"`
}

// Backup reads a Backup resource.
func Backup(doc manifest.Document) (BackupRequest, error) {
	var theirs backupResource
	warnings, err := decode(doc, &theirs)
	if err != nil {
		return BackupRequest{}, err
	}
	spec := theirs.Spec
	request := BackupRequest{Name: theirs.Metadata.Name, ResourceSetNames: spec.ResourceSetNames, Findings: warnings}
	if spec.ResourceSetName != "" {
		request.ResourceSetNames = append(request.ResourceSetNames, spec.ResourceSetName)
	}
	if len(request.ResourceSetNames) == 0 {
		return request, doc.Errorf("%s", strings.Join(append(warnings.Lines(),
			"the Backup names no resource set; give spec.resourceSetName or spec.resourceSetNames"), "\n"))
	}
	for _, unused := range []struct {
		field   string
		given   bool
		instead string
	}{
		{"storageLocation", spec.StorageLocation.S3 != nil, "the backup goes to --repo; for this bucket, pass --repo " + location(doc)},
		{"encryptionConfigSecretName", spec.EncryptionConfigSecretName != "", "the whole backup is encrypted with the repository's key"},
		{"schedule", spec.Schedule != "", "this makes one backup; davit's operator runs schedules"},
		{"retentionCount", spec.RetentionCount != 0, "see 'davit backup delete --keep-last'"},
	} {
		if unused.given {
			request.Findings = append(request.Findings,
				report.RancherSetting.Newf("%s: %s is not used: %s", doc.Field("spec."+unused.field).Position, unused.field, unused.instead))
		}
	}
	return request, nil
}

// location returns a Backup's bucket in the form that --repo takes.
func location(doc manifest.Document) string {
	var s3 struct {
		Endpoint   string `json:"endpoint"`
		BucketName string `json:"bucketName"`
		Folder     string `json:"folder"`
	}
	// The other fields are of no use here, and a faulty one only leaves a part of the hint empty.
	_, _ = doc.Field("spec.storageLocation.s3").DecodeLenient(&s3)
	if !strings.Contains(s3.Endpoint, "://") {
		s3.Endpoint = "https://" + s3.Endpoint
	}
	return "s3:" + strings.TrimSuffix(s3.Endpoint, "/") + "/" + path.Join(s3.BucketName, s3.Folder)
}
