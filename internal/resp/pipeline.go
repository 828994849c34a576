package resp

import (
	"encoding/binary"
	"slices"
)

// Pipeline takes commands off one piece of input, none of which may change meanwhile.
type Pipeline struct {
	Framer *Framer
	Limits *Limits
	// Input is what is left, and Args collects the arguments of all commands.
	Input []byte
	Args  [][]byte

	lastFrame []byte
	lastArgs  [][]byte
}

// Next returns the arguments of the next command that is not empty, or nil if there is no whole one.
func (p *Pipeline) Next() (args [][]byte, err error) {
	for first := len(p.Args); len(p.Args) == first; {
		var repeated bool
		size := len(p.lastFrame)
		p.Args, repeated = p.repeat(p.Input, p.Args)
		if !repeated {
			p.Args, size, err = p.Framer.Next(p.Input, p.Limits, p.Args)
			if size == 0 || err != nil {
				return nil, err
			}
		}
		p.lastFrame, p.Input = p.Input[:size], p.Input[size:]
		p.lastArgs = p.Args[first:]
	}
	return p.lastArgs, nil
}

// repeat reads a command that has the same lengths as the last, as most in a pipeline do. It is then enough to
// compare the bytes between the arguments.
func (p *Pipeline) repeat(input []byte, args [][]byte) (_ [][]byte, ok bool) {
	frame := p.lastFrame
	if len(p.lastArgs) == 0 || len(input) < len(frame) || frame[0] != '*' {
		return args, false
	}
	first := len(args)
	args = slices.Grow(args, len(p.lastArgs))[:first+len(p.lastArgs)]
	end := 0
	for i, arg := range p.lastArgs {
		start := cap(frame) - cap(arg)
		if gap := uint(start - end); gap > 8 {
			if string(input[end:start]) != string(frame[end:start]) {
				return args[:first], false
			}
		} else if (binary.LittleEndian.Uint64(input[start-8:])^binary.LittleEndian.Uint64(frame[start-8:]))>>((64-8*gap)&63) != 0 {
			return args[:first], false
		}
		end = start + len(arg)
		args[first+i] = input[start:end]
	}
	if binary.LittleEndian.Uint16(input[end:]) != crlf {
		return args[:first], false
	}
	return args, true
}
