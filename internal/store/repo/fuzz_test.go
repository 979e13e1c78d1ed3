package repo

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/store/crypt"
)

func FuzzTree(f *testing.F) {
	sample, _ := EncodeTree(sampleTree())
	f.Add(sample)
	for _, nodes := range unsafeNodes {
		f.Add([]byte(`{"nodes":[` + nodes + `]}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		tree, err := DecodeTree(data)
		if err != nil {
			return
		}
		for i, node := range tree {
			if slices.Contains([]string{"", ".", ".."}, node.Name) || strings.ContainsAny(node.Name, "/\x00") || tree.Find(node.Name) != &tree[i] {
				t.Fatalf("accepted the name %q", node.Name)
			}
		}
		encoded, err := EncodeTree(tree)
		check(t, err)
		decoded, err := DecodeTree(encoded)
		check(t, err)
		if again, _ := EncodeTree(decoded); !bytes.Equal(again, encoded) {
			t.Fatalf("a round trip changed\n%s\ninto\n%s", encoded, again)
		}
	})
}

func samplePack(key *crypt.Key) (body []byte, blobs []packedBlob) {
	for _, text := range []string{"plain", strings.Repeat("compressed ", 20), ""} {
		c := NewChunk(nil, Hash([]byte(text)), []byte(text))
		b := packedBlob{ID: c.ID, Offset: uint32(len(body)), Length: uint32(len(c.Data) + crypt.Overhead)}
		if c.Compressed {
			b.PlainLength = uint32(c.Size)
		}
		body, blobs = key.Seal(body, c.Data), append(blobs, b)
	}
	return body, blobs
}

func FuzzIndex(f *testing.F) {
	_, blobs := samplePack(crypt.NewKey())
	f.Add(encodeIndex([]packListing{{Hash(nil), blobs}, {Hash(nil), blobs[:1]}}))
	f.Add([]byte(`{"supersedes":[],"packs":[{"blobs":[{"type":"tree","offset":4294967295,"length":32}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		packs, err := decodeIndex(data)
		if err != nil {
			return
		}
		x := index{damage: newDamageLog()}
		for _, pack := range packs {
			x.add(pack, true)
			for _, b := range pack.Blobs {
				if !x.has(b.Type, b.ID) || b.size() < 0 {
					t.Fatalf("blob %+v is not usable", b)
				}
			}
			if len(pack.Blobs) > 0 {
				checkRanges(t, slices.Clone(pack.Blobs))
			}
		}
		again, err := decodeIndex(encodeIndex(packs))
		if err != nil || !slices.EqualFunc(packs, again, func(a, b packListing) bool { return a.ID == b.ID && slices.Equal(a.Blobs, b.Blobs) }) {
			t.Fatalf("a round trip changed %v into %v (%v)", packs, again, err)
		}
	})
}

// checkRanges makes sure that a read never slices outside its buffer, however blobs overlap.
func checkRanges(t *testing.T, blobs []packedBlob) {
	for _, r := range appendRanges(nil, ID{}, blobs) {
		for _, b := range r.blobs {
			if b.Offset < r.blobs[0].Offset || b.end() > r.blobs[len(r.blobs)-1].end() {
				t.Fatalf("blob %+v lies outside its range", b)
			}
		}
	}
}

// FuzzPack seals its header, since the parser would otherwise never get past the MAC.
func FuzzPack(f *testing.F) {
	key := crypt.NewKey()
	body, blobs := samplePack(key)
	pack := appendHeader(slices.Clone(body), key, blobs)
	header, _ := key.Open(pack[len(body) : len(pack)-lengthSize])
	f.Add(body, header)
	f.Add([]byte{}, []byte{})
	f.Fuzz(func(t *testing.T, body, header []byte) {
		if _, err := parsePack(key, body, int64(len(body))); err == nil {
			t.Fatal("accepted a header that we did not seal")
		}
		pack := key.Seal(slices.Clone(body), header)
		pack = binary.LittleEndian.AppendUint32(pack, uint32(len(header)+crypt.Overhead))
		blobs, err := parsePack(key, pack, int64(len(pack)))
		if err != nil {
			return
		}
		for _, b := range blobs {
			if b.end() > int64(len(body)) {
				t.Fatalf("blob %+v lies outside the pack", b)
			}
			if b.PlainLength > MaxChunkSize {
				return // allowed, and too slow to allocate in each round
			}
		}
		corrupt, problem := verifyPack(key, packListing{Hash(pack), blobs}, pack)
		if (problem != nil) != (len(corrupt) > 0) {
			t.Fatalf("%d corrupt blobs, and the problem %v", len(corrupt), problem)
		}
	})
}

func FuzzChunk(f *testing.F) {
	text := bytes.Repeat([]byte("chunk "), 50)
	f.Add(NewChunk(nil, ID{}, text).Data, uint16(len(text)))
	f.Fuzz(func(t *testing.T, data []byte, size uint16) {
		if plain, err := (Chunk{Size: int(size), Compressed: true, Data: data}).inflate(nil); err == nil && len(plain) != int(size) {
			t.Fatalf("inflated to %d bytes, not %d", len(plain), size)
		}
	})
}
