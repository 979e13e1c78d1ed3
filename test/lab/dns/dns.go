// Package dns answers for a lab cluster's Services, as CoreDNS does in a real
// one. It has A and CNAME records alone, and forwards nothing.
package dns

import (
	"context"
	"log"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// Domain ends every name of a cluster.
const Domain = "cluster.local"

// maxAliases ends a loop of ExternalName Services.
const maxAliases = 8

// Serve answers the queries that reach conn, until it is closed.
func Serve(ctx context.Context, conn net.PacketConn, api API) {
	for {
		packet := make([]byte, 1500)
		n, client, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:n]) != nil || len(query.Questions) != 1 {
			continue
		}
		go func() {
			reply, err := answer(ctx, api, query).Pack()
			if err == nil {
				_, err = conn.WriteTo(reply, client)
			}
			if err != nil {
				log.Printf("dns: %s: %v", query.Questions[0].Name, err)
			}
		}()
	}
}

func answer(ctx context.Context, api API, query dnsmessage.Message) *dnsmessage.Message {
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true},
		Questions: query.Questions,
	}
	name, wanted := query.Questions[0].Name, query.Questions[0].Type
	for range maxAliases {
		header := dnsmessage.ResourceHeader{Name: name, Class: dnsmessage.ClassINET}
		found, err := lookUp(ctx, api, strings.ToLower(name.String()))
		if err == nil && found.alias != "" {
			name, err = dnsmessage.NewName(strings.TrimSuffix(found.alias, ".") + ".")
		}
		switch {
		case err != nil:
			log.Printf("dns: %s: %v", header.Name, err)
			reply.RCode = dnsmessage.RCodeServerFailure
		case found.alias != "":
			reply.Answers = append(reply.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.CNAMEResource{CNAME: name}})
			continue
		case len(found.addresses) == 0 && len(reply.Answers) == 0:
			reply.RCode = dnsmessage.RCodeNameError
		case wanted == dnsmessage.TypeA:
			for _, address := range found.addresses {
				if ip, _ := netip.ParseAddr(address); ip.Is4() {
					reply.Answers = append(reply.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: ip.As4()}})
				}
			}
		}
		break
	}
	return reply
}
