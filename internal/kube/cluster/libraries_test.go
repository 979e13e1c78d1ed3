package cluster

import (
	"encoding/json"
	"strings"
	"testing"
)

// BenchmarkReadList is what pays for jsontext: a backup passes every object through it.
func BenchmarkReadList(b *testing.B) {
	item := `{"metadata":{"name":"settings","namespace":"shop","labels":{"app":"web"}},"data":{"a":"` + strings.Repeat("text ", 200) + `"}}`
	list := `{"metadata":{},"items":[` + strings.Repeat(item+",", 499) + item + `]}`
	b.Run("jsontext", func(b *testing.B) {
		for b.Loop() {
			if _, err := readList(strings.NewReader(list), func([]byte) bool { return true }); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("standard", func(b *testing.B) {
		for b.Loop() {
			var page struct{ Items []json.RawMessage }
			if err := json.NewDecoder(strings.NewReader(list)).Decode(&page); err != nil {
				b.Fatal(err)
			}
		}
	})
}
