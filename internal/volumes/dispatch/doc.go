// Package dispatch decides as whom and where movers run, and sends them to their claims.
//
// Movers is one run's access to a cluster. A Site is what a namespace allows and
// who uses its claims there, from which a mover's identity, placement and size
// follow. On those two stand Fill and Compare, and package take.
package dispatch
