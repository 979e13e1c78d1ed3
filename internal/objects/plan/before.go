package plan

import (
	"context"
	"slices"
)

// Before adds work that runs once all that a desired object waits for is done,
// and that must succeed before the object is written. name is as in Task.
func (p *Plan) Before(s *Step, name string, run func(context.Context) error) {
	task := &Step{Reason: name, Run: run, Needs: slices.Clone(s.Needs), After: slices.Clone(s.After)}
	s.Needs, p.Writes = append(s.Needs, task), append(p.Writes, task)
}

// First adds work that ends before any write begins.
func (p *Plan) First(name string, run func(context.Context) error) {
	task := &Step{Reason: name, Run: run}
	for _, s := range p.Writes {
		s.After = append(s.After, task)
	}
	p.Writes = append(p.Writes, task)
}
