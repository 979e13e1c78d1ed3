// Package setting binds flags straight to the fields of a request. A flag
// remembers what it was given, so that Replay can lay it over a request that is
// then read from a file.
package setting

import (
	"github.com/spf13/pflag"
)

// Value is a flag that stands for one field.
type Value[T any] struct {
	field *T
	// kind is the word for the value in help texts.
	kind string
	// parse returns the field's next value.
	parse func(text string, have T) (T, error)
	// adds keeps a file's value, where the flag would otherwise replace it.
	adds  bool
	shown string
	given []string
}

// Default sets the default that the help shows. The workflow applies it, to a field that is empty.
func (v *Value[T]) Default(text string) *Value[T] {
	v.shown = text
	return v
}

// Adding makes the flag add to a file's value.
func (v *Value[T]) Adding() *Value[T] {
	v.adds = true
	return v
}

// Type is for pflag.
func (v *Value[T]) Type() string { return v.kind }

// String returns the last text that was given, or else the default.
func (v *Value[T]) String() string {
	if len(v.given) == 0 {
		return v.shown
	}
	return v.given[len(v.given)-1]
}

// Set is for pflag.
func (v *Value[T]) Set(text string) (err error) {
	v.given = append(v.given, text)
	*v.field, err = v.parse(text, *v.field)
	return err
}

// Add declares the flag. One that is true or false needs no value.
func (v *Value[T]) Add(flags *pflag.FlagSet, name, usage string) *pflag.Flag {
	return v.AddP(flags, name, "", usage)
}

// AddP is Add with a shorthand.
func (v *Value[T]) AddP(flags *pflag.FlagSet, name, shorthand, usage string) *pflag.Flag {
	flag := flags.VarPF(v, name, shorthand, usage)
	switch any(v.field).(type) {
	case *bool, **bool:
		flag.NoOptDefVal = "true"
	}
	return flag
}

type replayer interface {
	clear()
	replay()
}

func (v *Value[T]) clear() {
	if !v.adds {
		*v.field = *new(T)
	}
}

func (v *Value[T]) replay() {
	for _, text := range v.given {
		*v.field, _ = v.parse(text, *v.field) // It has been parsed before.
	}
}

// Replay sets the fields of the flags that were given once more.
func Replay(flags *pflag.FlagSet) {
	// All are cleared first, since two flags may share a field.
	for _, step := range []func(replayer){replayer.clear, replayer.replay} {
		flags.Visit(func(flag *pflag.Flag) {
			if value, ok := flag.Value.(replayer); ok {
				step(value)
			}
		})
	}
}
