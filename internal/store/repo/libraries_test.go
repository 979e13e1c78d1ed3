package repo

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
)

// BenchmarkDecode is what pays for go-json-experiment: an unchanged backup decodes every tree and index.
func BenchmarkDecode(b *testing.B) {
	tree, pack := make(Tree, 1000), packListing{}
	for i := range tree {
		tree[i] = Node{Name: fmt.Sprint("file-", i), Type: NodeFile, ModTime: time.Now(), Size: 1, Content: []ID{packNumber(i)}}
		pack.Blobs = append(pack.Blobs, packedBlob{ID: packNumber(i), Offset: uint32(100 * i), Length: 100})
	}
	encoded, err := EncodeTree(tree)
	check(b, err)
	for kind, document := range map[string][]byte{"tree": encoded, "index": encodeIndex([]packListing{pack})} {
		for library, decode := range map[string]func([]byte, any) error{
			"experiment": func(data []byte, into any) error { return jsonv2.Unmarshal(data, into, lenientJSON) },
			"standard":   json.Unmarshal,
		} {
			b.Run(kind+"/"+library, func(b *testing.B) {
				for b.Loop() {
					var into struct {
						Nodes []storedNode  `json:"nodes"`
						Packs []packListing `json:"packs"`
					}
					check(b, decode(document, &into))
				}
			})
		}
	}
}
