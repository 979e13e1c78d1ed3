package selection

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// Explanation says why one object is in a selection or out of it.
type Explanation struct {
	Key object.Key
	// Member is nil if the object is out. Its Via leads back to one that matched.
	Member *Member
	Reason string
}

// Explain answers for each object that a question names, as KIND/NAME or
// KIND/NAMESPACE/NAME. It reads the source again for those that are no members.
func (r *Result) Explain(ctx context.Context, question string) ([]Explanation, error) {
	s := r.selector
	parts := strings.Split(question, "/")
	if len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") {
		return nil, report.Refusef("%q is not KIND/NAME or KIND/NAMESPACE/NAME, such as secret/db", question)
	}
	kinds := resolveKind(s.catalog, parts[0])
	if len(kinds) == 0 {
		return nil, report.Refuse(unknownKind(s.catalog, parts[0]))
	}
	name, namespace := parts[len(parts)-1], strings.Join(parts[1:len(parts)-1], "")
	var answers []Explanation
	var others []string
	for _, resource := range kinds {
		k := s.kinds[resource.GroupKind()]
		err := s.search(ctx, k, namespace, func(o *object.Object) error {
			if o.Key.Name == name {
				answers = append(answers, s.explain(k, o))
			} else {
				others = append(others, o.Key.Name)
			}
			return nil
		})
		if apierrors.IsForbidden(err) {
			answers = append(answers, s.explainUnread(k, namespace, name)...)
		} else if err != nil {
			return nil, fmt.Errorf("list %s: %w", k.Name(), err)
		}
	}
	if len(answers) == 0 {
		return nil, report.Refusef("there is no %s %q%s", kinds[0].Kind, strings.Join(parts[1:], "/"), report.DidYouMean(name, others))
	}
	slices.SortFunc(answers, func(a, b Explanation) int { return a.Key.Compare(b.Key) })
	return slices.CompactFunc(answers, func(a, b Explanation) bool { return a.Key == b.Key }), nil
}

// search lists a kind beyond the selected namespaces, if the user may.
func (s *selector) search(ctx context.Context, k *kindRule, namespace string, visit func(*object.Object) error) error {
	if !k.Namespaced {
		namespace = ""
	}
	err := s.source.List(ctx, k.Resource, Query{Namespace: namespace}, visit)
	if !apierrors.IsForbidden(err) || !k.Namespaced || namespace != "" {
		return err
	}
	for _, namespace := range s.namespaces.selected {
		if err := s.source.List(ctx, k.Resource, Query{Namespace: namespace}, visit); err != nil {
			return err
		}
	}
	return nil
}

func (s *selector) explain(k *kindRule, o *object.Object) Explanation {
	if m := s.members[s.takenAs(o.Key)]; m != nil {
		return Explanation{Key: o.Key, Member: m, Reason: m.Reason}
	}
	verdict, reason := s.judge(k, o)
	switch {
	case verdict != barred && s.failedToRead(o.Key):
		reason = "it could not be read"
	case strings.HasPrefix(s.rejected[o.Key], sameObjectAs):
		reason = s.rejected[o.Key]
	case verdict == passedOver:
		reason += "; nothing selected brings it along"
	case verdict == matched:
		reason = "it appeared or changed after the selection was made"
	}
	return Explanation{Key: o.Key, Reason: reason}
}

// explainUnread answers for a kind that the user may not list.
func (s *selector) explainUnread(k *kindRule, namespace, name string) (answers []Explanation) {
	namespaces := s.namespaces.selected
	if namespace != "" || !k.Namespaced {
		namespaces = []string{namespace}
	}
	for _, namespace := range namespaces {
		answer := Explanation{Key: k.Key(namespace, name), Reason: "you may not list " + k.Name()}
		if answer.Member = s.members[answer.Key]; answer.Member != nil {
			answer.Reason = answer.Member.Reason
		} else if why := s.barKey(k, answer.Key); why != "" {
			answer.Reason = why
		}
		answers = append(answers, answer)
	}
	return answers
}
