package manifest

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"
)

// batchSize is about how much of a long list is parsed at once. A parser's tree
// takes up to a hundred times the room of its text.
const batchSize = 64 << 10

// longList is a document whose list of objects has been cut out of it.
type longList struct {
	// frame is the document with an empty list, and batches are lists of its items.
	frame   chunk
	batches []chunk
}

// documents returns what parsing the whole would, unless an alias reaches from one batch into another.
func (l longList) documents(p *parser) ([]Document, bool, error) {
	frames, err := p.roots(l.frame)
	if err != nil || len(frames) != 1 || frames[0].JSON[0] != '[' && !frames[0].isListWrapper() {
		return nil, false, nil
	}
	itemType := frames[0].itemType()
	docs, err := collect(len(l.batches), func(i int) (docs []Document, err error) {
		lists, err := p.roots(l.batches[i])
		for _, list := range lists {
			if docs, err = list.flattenItems(docs, itemType); err != nil {
				return nil, err
			}
		}
		if err != nil {
			return nil, err
		}
		return docs, p.count(len(docs))
	})
	return docs, true, err
}

// cutList finds a list at the top level, or the items of a List.
func (c chunk) cutList() longList {
	if looksLikeJSON(c.text) {
		return c.cutJSONList()
	}
	return c.cutYAMLList()
}

func (c chunk) cutYAMLList() (l longList) {
	var (
		dash             = -1 // the column of the items' dashes
		mayBegin         = true
		begin, end, line int
		batch            chunk
		batchAt          int
	)
	for text := range bytes.Lines(c.text) {
		content := bytes.TrimLeft(text, " ")
		column, isItem := len(text)-len(content), startsWithWord(content, "-")
		if content = bytes.TrimSpace(content); len(content) > 0 && content[0] != '#' {
			if dash >= 0 && (column < dash || column == dash && !isItem) {
				break
			}
			switch {
			case dash < 0 && mayBegin && isItem:
				dash, begin, batchAt, batch.linesBefore = column, end, end, c.linesBefore+line
			case column == dash && end-batchAt >= batchSize:
				l.batches = append(l.batches, chunk{c.text[batchAt:end], batch.linesBefore})
				batchAt, batch.linesBefore = end, c.linesBefore+line
			}
			mayBegin = startsWithWord(text, "items:")
		}
		end, line = end+len(text), line+1
	}
	if dash < 0 {
		return longList{}
	}
	l.batches = append(l.batches, chunk{c.text[batchAt:end], batch.linesBefore})
	l.frame = chunk{slices.Concat(c.text[:begin], []byte(" []\n"), c.text[end:]), c.linesBefore}
	return l
}

// cutJSONList also takes one value after another, as jq writes them, for a list.
func (c chunk) cutJSONList() (l longList) {
	text, line, counted := string(c.text), c.linesBefore, 0
	add := func(from, to int) {
		line, counted = line+bytes.Count(c.text[counted:from], []byte("\n")), from
		l.batches = append(l.batches, chunk{slices.Concat([]byte("["), c.text[from:to], []byte("]")), line})
	}
	if !json.Valid(c.text) {
		l.frame = chunk{[]byte("[]"), c.linesBefore}
		for decoder := json.NewDecoder(bytes.NewReader(c.text)); len(bytes.TrimSpace(c.text[decoder.InputOffset():])) > 0; {
			var value json.RawMessage
			if decoder.Decode(&value) != nil || len(l.batches) > MaxObjects {
				return longList{}
			}
			add(int(decoder.InputOffset())-len(value), int(decoder.InputOffset()))
		}
		return l
	}
	list := gjson.Parse(text)
	if list.IsObject() {
		list = gjson.Get(text, "items")
	}
	if !list.IsArray() {
		return longList{}
	}
	from, to := -1, 0
	list.ForEach(func(_, item gjson.Result) bool {
		if from < 0 {
			from = item.Index
		}
		if to = item.Index + len(item.Raw); to-from >= batchSize {
			add(from, to)
			from = -1
		}
		return true
	})
	if from >= 0 {
		add(from, to)
	}
	l.frame = chunk{slices.Concat(c.text[:list.Index], []byte("[]"), c.text[list.Index+len(list.Raw):]), c.linesBefore}
	return l
}
