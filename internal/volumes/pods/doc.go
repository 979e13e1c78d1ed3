// Package pods looks after the pods in which movers run, from spec to removal.
//
// A Runner is one run's pods in one cluster. It starts them, marks them with a
// heartbeat, replaces those that are evicted, and removes them and any other
// temporary object, also those that a killed run left. A Pod is a session.Dialer,
// and the one way to reach a mover. Who a mover runs as, and where, is for the
// caller to decide.
package pods
