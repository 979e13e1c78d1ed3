package cli

import (
	"context"
	"fmt"
	"strings"

	"davit.dev/davit/internal/cli/console"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/selection"
)

const formatMermaid = "mermaid"

// printReasons prints a selection as a tree: under each reason the objects that
// matched for it, and under each object those that it brought along.
func printReasons(g *globals, selected *selection.Result) {
	var reasons []string
	matched := map[string][]*selection.Member{}
	brought := map[*selection.Member][]*selection.Member{}
	for _, m := range selected.Members {
		if m.Related() {
			brought[m.Via] = append(brought[m.Via], m)
			continue
		}
		if matched[m.Reason] == nil {
			reasons = append(reasons, m.Reason)
		}
		matched[m.Reason] = append(matched[m.Reason], m)
	}
	for _, reason := range reasons {
		g.Out.Colorf(console.Bold, "%s\n", reason)
		printBranches(g, "", matched[reason], brought)
	}
}

func printBranches(g *globals, indent string, members []*selection.Member, brought map[*selection.Member][]*selection.Member) {
	for i, m := range members {
		branch, below := "├─ ", "│  "
		if i == len(members)-1 {
			branch, below = "└─ ", "   "
		}
		g.Out.Colorf(console.Dim, "%s%s", indent, branch)
		g.Out.Printf("%s", m.Key.Short())
		if m.Related() {
			g.Out.Colorf(console.Dim, "  (%s %s)", m.Phrase, m.Via.Key.Kind)
		}
		g.Out.Printf("\n")
		printBranches(g, indent+below, brought[m], brought)
	}
}

// answerWhy prints why the objects that the questions name are in a selection or out of it.
func answerWhy(ctx context.Context, g *globals, r *report.Report, selected *selection.Result, questions []string) error {
	var answers []selection.Explanation
	for _, question := range questions {
		found, err := selected.Explain(ctx, question)
		if err != nil {
			return fmt.Errorf("--why: %w", err)
		}
		answers = append(answers, found...)
	}
	for _, answer := range answers {
		item := report.Item{Key: answer.Key, Action: report.Include, Reason: answer.Reason}
		if answer.Member == nil {
			item.Action = report.Exclude
		}
		r.Add(item)
	}
	return g.Conclude(r, nil, func() {
		for _, answer := range answers {
			printAnswer(g, answer)
		}
	})
}

func printAnswer(g *globals, answer selection.Explanation) {
	name, m := answer.Key.Short(), answer.Member
	if m == nil {
		g.Out.Colorf(console.Bold, "%s is not included:\n", name)
		g.Out.Printf("  %s\n", answer.Reason)
		return
	}
	g.Out.Colorf(console.Bold, "%s is included:\n", name)
	for ; m.Related(); m = m.Via {
		g.Out.Printf("  %s %s\n", m.Phrase, m.Via.Key.Short())
	}
	g.Out.Printf("  %s\n", m.Reason)
}

// printMermaid draws the members and the references among them. Related members have round corners.
func printMermaid(g *globals, selected *selection.Result) {
	g.Out.Printf("flowchart LR\n")
	ids := make(map[object.Key]int, len(selected.Members))
	namespace := ""
	for i, m := range selected.Members { // They are sorted by namespace, the cluster-scoped first.
		if m.Key.Namespace != namespace {
			if namespace != "" {
				g.Out.Printf("  end\n")
			}
			namespace = m.Key.Namespace
			g.Out.Printf("  subgraph ns%d[\"%s\"]\n", i, mermaidText(namespace))
		}
		shape := "  n%d[\"%s<br>%s\"]\n"
		if m.Related() {
			shape = "  n%d(\"%s<br>%s\")\n"
		}
		ids[m.Key] = i
		g.Out.Printf(shape, i, mermaidText(m.Key.Kind), mermaidText(m.Key.Name))
	}
	if namespace != "" {
		g.Out.Printf("  end\n")
	}
	for _, edge := range selected.Edges() {
		g.Out.Printf("  n%d --> n%d\n", ids[edge.From], ids[edge.To])
	}
}

// mermaidText writes as an entity code every character that could be syntax.
func mermaidText(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' || r == '.' {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return out.String()
}
