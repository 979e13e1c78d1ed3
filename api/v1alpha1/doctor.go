package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Doctor is a request to try a cluster and a repository. Its namespace gets the
// scratch claims and the movers. The command line makes it, and no cluster serves it as a kind.
type Doctor struct {
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   DoctorSpec `json:"spec"`
	Status RunStatus  `json:"status,omitzero"`
}

// Run returns the parts that all kinds of run have.
func (d *Doctor) Run() (*RunSpec, *RunStatus) { return &d.Spec.RunSpec, &d.Status }

// DoctorSpec says what to try. Its moverStartTimeout bounds each check, and is "5m" by default.
type DoctorSpec struct {
	RunSpec   `json:",inline"`
	Movers    `json:",inline"`
	Allowance `json:",inline"`

	// Namespace is the only one that the jobs are for, and takes the place of the
	// request's own. The default is the whole cluster, for a user who may list its namespaces.
	Namespace string `json:"namespace,omitempty"`

	// Jobs are those whose rights are checked. The default is backup.
	Jobs []string `json:"jobs,omitempty"`

	// StorageClasses are those to try. The default is all.
	StorageClasses []string `json:"storageClasses,omitempty"`

	// ClaimSize is that of each scratch claim. The default is "1Gi".
	ClaimSize Quantity `json:"claimSize,omitempty"`
}
