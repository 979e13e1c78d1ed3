package rewrite

import (
	"encoding/json"
	"strconv"

	kjson "sigs.k8s.io/json"

	"davit.dev/davit/internal/model/object"
)

const observedGeneration = "observedGeneration"

// A Status is that of a custom resource, on its way to an object that counts its generations anew.
type Status struct {
	Raw json.RawMessage
	// Generation is the one in Raw that stands for the object's spec. It is 0 if the operator has yet to see that spec.
	Generation int64
}

// At returns the status for an object of the given generation. What had caught
// up with the spec still has, and what lagged still lags.
func (s *Status) At(generation int64) (map[string]any, error) {
	var status map[string]any
	if err := kjson.UnmarshalCaseSensitivePreserveInts(s.Raw, &status); err != nil {
		return nil, err
	}
	renumber := func(observed int64) int64 {
		if observed == s.Generation && observed > 0 {
			return generation
		}
		return min(observed, generation-1)
	}
	for _, fields := range append(conditionsIn(status), status) {
		switch observed := fields[observedGeneration].(type) {
		case int64:
			fields[observedGeneration] = renumber(observed)
		case string:
			if number, err := strconv.ParseInt(observed, 10, 64); err == nil {
				fields[observedGeneration] = strconv.FormatInt(renumber(number), 10)
			}
		}
	}
	return status, nil
}

// DiffersFrom reports whether a live object's status says something else, apart from when it was observed.
func (s *Status) DiffersFrom(live *object.Object) bool {
	var sides [2]map[string]any
	for i, raw := range []string{string(s.Raw), live.Get("status").Raw} {
		if kjson.UnmarshalCaseSensitivePreserveInts([]byte(raw), &sides[i]) != nil {
			return true
		}
		for _, fields := range append(conditionsIn(sides[i]), sides[i]) {
			deleteAll(fields, observedGeneration, "lastTransitionTime", "lastUpdateTime", "lastProbeTime", "lastHeartbeatTime")
		}
	}
	return !object.Contains(sides[0], sides[1]) || !object.Contains(sides[1], sides[0])
}

// conditionsIn finds conditions at any depth, as a route has some for each of its parents.
func conditionsIn(value any) (found []map[string]any) {
	switch value := value.(type) {
	case map[string]any:
		found = object.Maps(value, "conditions")
		for _, child := range value {
			found = append(found, conditionsIn(child)...)
		}
	case []any:
		for _, child := range value {
			found = append(found, conditionsIn(child)...)
		}
	}
	return found
}
