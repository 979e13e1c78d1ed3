package record

// A Phase is how far a migration has come. It is written before the work that
// it names begins, so a killed run leaves the phase that it died in.
type Phase string

// The phases, in their order.
const (
	// Planned: nothing has been copied.
	Planned Phase = "Planned"
	// Staging: a warm copy has begun. The app runs at the source.
	Staging Phase = "Staging"
	// Staged: a warm copy has ended. The app runs at the source.
	Staged Phase = "Staged"
	// Stopping: the source may be stopped, and the destination has not started.
	Stopping Phase = "Stopping"
	// Starting: the copy is proven, and the destination may have started.
	Starting Phase = "Starting"
	// Completed: the app runs at the destination.
	Completed Phase = "Completed"
	// RollingBack: the destination is being stopped, and the source restarted.
	RollingBack Phase = "RollingBack"
	// RolledBack: the app runs at the source again.
	RolledBack Phase = "RolledBack"
)

var phases = []Phase{Planned, Staging, Staged, Stopping, Starting, Completed, RollingBack, RolledBack}

// AtSource reports whether the app runs at the source, untouched.
func (p Phase) AtSource() bool { return p == Planned || p == Staging || p == Staged || p == RolledBack }
