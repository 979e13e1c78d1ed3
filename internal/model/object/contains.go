package object

// Contains reports whether the decoded value have holds all that want says, with lists in the same order.
func Contains(have, want any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		fields, ok := have.(map[string]any)
		for name, value := range want {
			ok = ok && Contains(fields[name], value)
		}
		return ok
	case []any:
		items, _ := have.([]any)
		ok := len(items) == len(want)
		for i, item := range want {
			ok = ok && Contains(items[i], item)
		}
		return ok
	default:
		return have == want
	}
}
