package manifest

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/report"
)

var ownKinds = sync.OnceValue(func() map[string]reflect.Type {
	scheme := runtime.NewScheme()
	_ = v1alpha1.AddToScheme(scheme) // It only registers types.
	return scheme.KnownTypes(v1alpha1.GroupVersion)
})

func (d Document) isOwn() bool { return d.APIVersion() == v1alpha1.GroupVersion.String() }

// CheckKind finds a misspelling that would make one of davit's kinds pass for something else.
func (d Document) CheckKind() error {
	if (d.APIVersion() == "" || d.Kind() == "") && gjson.GetBytes(d.JSON, "[spec,metadata].0").Exists() {
		unknown, _ := d.DecodeLenient(&metav1.TypeMeta{})
		if i := slices.IndexFunc(unknown, func(f UnknownField) bool { return f.Likely != "" }); i >= 0 {
			return unknown[i]
		}
	}
	if !d.isOwn() || d.Kind() == "" || ownKinds()[d.Kind()] != nil {
		return nil
	}
	hint := report.DidYouMean(d.Kind(), slices.Collect(maps.Keys(ownKinds())))
	return d.Field("kind").Errorf("davit has no kind %q%s", d.Kind(), cmp.Or(hint, "; check its apiVersion"))
}

// CheckOwnFields finds an unknown or mistyped field, if the document is of one of davit's kinds.
func (d Document) CheckOwnFields() error {
	if t := ownKinds()[d.Kind()]; t != nil && d.isOwn() {
		return d.Decode(reflect.New(t).Interface())
	}
	return nil
}
