package archive

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/store/repo"
)

const aliasLength = 16

// ClusterAlias returns the digest that stands for a cluster's ID, and that teams
// who may not read the ID get to see. An alias, or "", stands for itself.
func ClusterAlias(id string) string {
	if id == "" || len(id) == aliasLength {
		return id
	}
	return repo.Hash([]byte(id)).String()[:aliasLength]
}

// ContinuesAnnotation holds a Schedule's Predecessors, as JSON.
const ContinuesAnnotation = object.Prefix + "continues"

// A Predecessor is a place where a Schedule ran before it was taken over.
type Predecessor struct {
	// Cluster is an ID or an alias, or empty for the backups that have neither.
	Cluster string `json:"cluster"`
	Series  Series `json:"series"`
	// Until leaves later backups alone, should that Schedule be running still.
	Until time.Time `json:"until"`
}

// Predecessors are oldest first.
type Predecessors []Predecessor

// ParsePredecessors reads the value of ContinuesAnnotation, which may be empty.
func ParsePredecessors(text string) (list Predecessors, err error) {
	if text == "" {
		return nil, nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&list) != nil || slices.ContainsFunc(list, func(p Predecessor) bool { return !p.Series.Scheduled() || p.Until.IsZero() }) {
		return nil, fmt.Errorf(`the annotation %s must be like [{"cluster": "ID", "series": "schedule/NAMESPACE/NAME", "until": "2026-01-31T15:00:00Z"}]`, ContinuesAnnotation)
	}
	return list, nil
}

// String returns the value of ContinuesAnnotation.
func (list Predecessors) String() string {
	text, _ := json.Marshal(list) // The times were parsed, or are the present.
	return string(text)
}

// Made reports whether one of them made a backup.
func (list Predecessors) Made(b Info) bool {
	return slices.ContainsFunc(list, func(p Predecessor) bool {
		return b.Series == p.Series && ClusterAlias(b.ClusterID) == ClusterAlias(p.Cluster) && !b.Time.After(p.Until)
	})
}

// A Lineage is the backups of one Schedule. Its series alone does not say
// which they are, since a copy in another cluster has the same.
type Lineage struct {
	Series Series
	// Cluster is an alias, or empty if the cluster cannot be told.
	Cluster      string
	Predecessors Predecessors
}

// Has reports whether a backup is known to be of the lineage.
func (l Lineage) Has(b Info) bool {
	return b.Series == l.Series && l.Cluster != "" && ClusterAlias(b.ClusterID) == l.Cluster || l.Predecessors.Made(b)
}
