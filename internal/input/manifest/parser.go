package manifest

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// parser turns the chunks of one file into documents, within the file's limits.
type parser struct {
	file string
	// expansion is what the file's aliases have added, and objects how many it has had.
	expansion, objects atomic.Int64
}

// treeRoom bounds the values that are held as trees at once, on any number of cores.
var treeRoom = semaphore.NewWeighted(MaxValues)

func (p *parser) documents(c chunk) ([]Document, error) {
	if len(c.text) > 2*batchSize {
		if list := c.cutList(); len(list.batches) > 1 {
			docs, isList, err := list.documents(p)
			// What fits is parsed whole after a failure, since the cut may be to blame.
			if isList && (err == nil || c.values() > MaxValues) {
				return docs, err
			}
		}
	}
	roots, err := p.roots(c)
	var docs []Document
	for _, root := range roots {
		if docs, err = root.flatten(docs); err != nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	return docs, p.count(len(docs))
}

// roots converts each top-level value of a chunk to JSON.
func (p *parser) roots(c chunk) ([]Document, error) {
	values := c.values()
	if values > MaxValues {
		return nil, Position{p.file, c.linesBefore + 1}.Errorf(
			"this has more than the limit of %d fields and items for one object; put --- between objects, or split it", MaxValues)
	}
	_ = treeRoom.Acquire(context.Background(), values) // Only a context can make it fail.
	defer treeRoom.Release(values)
	nodes, err := c.parse(p.file)
	if err != nil {
		return nil, err
	}
	roots := make([]Document, len(nodes))
	for i, node := range nodes {
		w := jsonWriter{file: p.file, linesBefore: c.linesBefore, expansion: &p.expansion}
		w.out = make([]byte, 0, len(c.text)/len(nodes))
		if err := w.value(node, 0); err != nil {
			return nil, err
		}
		roots[i] = Document{Position: w.position(node), JSON: w.out, marks: w.marks}
	}
	return roots, nil
}

func (p *parser) count(objects int) error {
	if p.objects.Add(int64(objects)) > MaxObjects {
		return p.tooMany()
	}
	return nil
}

func (p *parser) tooMany() error {
	return fmt.Errorf("%s has more than the limit of %d objects; split it into several files", p.file, MaxObjects)
}

// values bounds the fields and items of a chunk, unparsed, by the signs that can begin one.
func (c chunk) values() (n int64) {
	for _, sign := range []string{",", "[", "{", ": ", ":\n", ":\t", "- ", "-\n", "-\t", "? ", "?\n", "?\t"} {
		n += int64(bytes.Count(c.text, []byte(sign)))
	}
	return n
}
