package report

// The codes that any run can give.
var (
	RunFailed  = declare("failed", Gap, "The run stopped part of the way. This cannot be allowed.")
	RunRefused = declare("refused", Gap, "The run stopped before any change. This cannot be allowed.")

	UnknownAllow = declare("unknown-allow", Warning, "An object's `davit.dev/allow` annotation has a word that is no code, and so accepts nothing by it.")
)
