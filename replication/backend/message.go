package backend

import "limitd/internal/wire"

// EncodeMessage returns a published message as it travels between nodes.
func EncodeMessage(channel, text []byte) []byte {
	return append(wire.AppendField(nil, channel), text...)
}

// DeliverMessage hands what EncodeMessage wrote to a host.
func DeliverMessage(host Host, message []byte) {
	r := wire.NewReader(message)
	if channel := r.Field(); r.OK() {
		host.Deliver(channel, r.Rest())
	}
}
