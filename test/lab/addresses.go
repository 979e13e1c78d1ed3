package lab

import (
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strconv"
)

// HubAddress is where pods reach a server that runs in the hub. Every lab has
// the same addresses, each in its own namespaces.
const HubAddress = "10.250.0.254"

// labRange holds every address. Nodes and pods have a route to nothing else.
const labRange = "10.240.0.0/12"

// A network is the addresses of the cluster with that number, from 1 to 5.
type network int

func (c network) pods() string          { return fmt.Sprintf("10.%d.0.0/16", 240+c) }
func (c network) services() string      { return fmt.Sprintf("10.%d.0.0/16", 250+c) }
func (c network) apiService() string    { return fmt.Sprintf("10.%d.0.1", 250+c) }
func (c network) loadBalancers() string { return fmt.Sprintf("10.250.%d.0/24", c) }
func (c network) nameServer() string    { return fmt.Sprintf("10.250.0.%d", 200+c) }

type node struct {
	network network
	name    string
	dir     string
	address string
	pods    string
	// pid is that of its first process, once it has started.
	pid int
}

func (n node) socket() string { return filepath.Join(n.dir, "containerd.sock") }

// nodes lists those of the cluster at an index: c1-a, c1-b and so on.
func (l *Lab) nodes(cluster int) []node {
	c, number := l.Clusters[cluster], cluster+1
	nodes := make([]node, c.Nodes)
	for i := range nodes {
		name := fmt.Sprintf("%s-%c", c.Name, 'a'+i)
		nodes[i] = node{
			network: network(number),
			name:    name,
			dir:     l.path(name),
			address: fmt.Sprintf("10.250.0.%d", 10*number+i+1),
			pods:    fmt.Sprintf("10.%d.%d.0/24", 240+number, i+1),
		}
	}
	return nodes
}

// FreeAddress returns a host and port for a server that cannot be told to pick
// its own. The port is below those that the kernel hands out, so no outgoing
// connection takes it in the meantime.
func FreeAddress(host string) (address string, err error) {
	for range 100 {
		var listener net.Listener
		address = net.JoinHostPort(host, strconv.Itoa(10000+rand.IntN(20000)))
		if listener, err = net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", err
}
