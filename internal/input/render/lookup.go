package render

import (
	"encoding/base64"
	"slices"

	"davit.dev/davit/internal/model/object"
)

// Query is a call of a template's lookup function. An empty Name asks for a list.
type Query struct{ APIVersion, Kind, Namespace, Name string }

// Answer is what the cluster says to a Query.
type Answer struct {
	// Found is false if the kind, or the named object, does not exist.
	Found   bool
	Objects []*object.Object
	Err     error
}

// answers are all that one render was told, so that it can be repeated without the cluster.
type answers struct {
	upgrade bool
	byQuery map[Query]Answer
}

func (a answers) secrets() (all []*object.Object) {
	for _, answer := range a.byQuery {
		all = append(all, answer.Objects...)
	}
	return slices.DeleteFunc(all, func(o *object.Object) bool { return !o.Key.Is(object.Secret) })
}

func (a answers) secretValues() object.SecretValues {
	values := object.SecretValues{}
	for _, secret := range a.secrets() {
		values.Learn(secret)
	}
	return values
}

func (a answers) withStandIns(q Query) (map[string]any, error) {
	return a.byQuery[q].forTemplate(q, true)
}

func (a Answer) forTemplate(q Query, standIns bool) (map[string]any, error) {
	if !a.Found || a.Err != nil {
		return map[string]any{}, a.Err
	}
	items := make([]any, len(a.Objects))
	for i, o := range a.Objects {
		u, err := o.Unstructured()
		if err != nil {
			return nil, err
		}
		if standIns && o.Key.Is(object.Secret) {
			data := object.Map(u.Object, "data")
			for name := range data {
				data[name] = base64.StdEncoding.EncodeToString([]byte(standIn))
			}
		}
		if items[i] = u.Object; q.Name != "" {
			return u.Object, nil
		}
	}
	return map[string]any{"apiVersion": q.APIVersion, "kind": q.Kind + "List", "items": items}, nil
}
