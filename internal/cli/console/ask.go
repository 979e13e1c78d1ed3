package console

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"davit.dev/davit/internal/model/report"
)

// Attended reports whether a person can be asked.
func (c *Console) Attended() bool { return isTerminal(c.In) && c.Log.terminal }

// Ask is a report.Consent: on a terminal it asks, and otherwise it refuses. The
// concern is a sentence such as "this deletes 9 of the app's 12 objects".
func (c *Console) Ask(concern string) error {
	if c.Attended() {
		c.Progress.Stop()
		c.Log.Printf("Careful: %s. Go on? [y/N] ", concern)
		answer, _ := bufio.NewReader(c.In).ReadString('\n')
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer == "y" || answer == "yes" {
			return nil
		}
	}
	return report.Refusef("%s; see the plan with --dry-run, and give --yes if that is what you want", concern)
}

// AskIfAttended is for a command that is its own consent in a script.
func (c *Console) AskIfAttended(yes bool) report.Consent {
	if yes || !c.Attended() {
		return func(string) error { return nil }
	}
	return c.Ask
}

// CanPrompt reports whether Prompt works. Unlike Ask, it does on a dumb terminal.
func (c *Console) CanPrompt() bool { return isTerminal(c.In) && isTerminal(c.Log.w) }

// Prompt reads a line that is not shown. It returns "" if none was typed.
func (c *Console) Prompt(ctx context.Context, prompt string) (string, error) {
	stdin, _ := c.In.(*os.File)
	fd := int(stdin.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return "", fmt.Errorf("ask for the password: %w", err)
	}
	c.Progress.Stop()
	c.Log.Printf("%s: ", prompt)
	defer c.Log.Printf("\n")
	typed := make(chan []byte, 1)
	go func() {
		text, _ := term.ReadPassword(fd) // A failure leaves it empty.
		typed <- text
	}()
	select {
	case text := <-typed:
		return string(text), nil
	case <-ctx.Done():
		_ = term.Restore(fd, state) // Or the shell would be left without echo.
		return "", context.Cause(ctx)
	}
}
