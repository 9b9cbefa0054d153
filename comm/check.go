package comm

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/weir/weir/internal/errs"
)

// What every communicator does without a peer: checking arguments, counting,
// and delivering a rank's messages to itself.

var (
	errBusy   = errors.New("comm: another operation is in progress on this communicator")
	errNoFunc = errs.Invalid("Together was given a nil function")
)

type counters struct{ messages, bytes, reductions atomic.Int64 }

func (c *counters) Traffic() Traffic {
	return Traffic{Messages: c.messages.Load(), Bytes: c.bytes.Load(), Reductions: c.reductions.Load()}
}

func (c *counters) countSends(sends []Message) {
	if len(sends) == 0 {
		return
	}
	bytes := 0
	for _, m := range sends {
		bytes += len(m.Data)
	}
	c.messages.Add(int64(len(sends)))
	c.bytes.Add(int64(bytes))
}

func checkGather(size int, mine, all []byte) error {
	if len(all) != size*len(mine) {
		return errs.Invalid("Gather of %d bytes from each of %d ranks needs %d bytes, not %d",
			len(mine), size, size*len(mine), len(all))
	}
	return nil
}

func checkAllToAll(size int, send, receive []byte) error {
	if len(send) != len(receive) || len(send)%size != 0 {
		return errs.Invalid("AllToAll among %d ranks needs equal lengths that are a multiple of %[1]d, not %d and %d",
			size, len(send), len(receive))
	}
	return nil
}

func checkRanks(size int, messages []Message) error {
	for _, m := range messages {
		if m.Rank < 0 || m.Rank >= size {
			return errs.Invalid("Exchange names rank %d, but the ranks are 0 to %d", m.Rank, size-1)
		}
	}
	return nil
}

// startExchange checks the messages, and copies those from rank to itself.
func startExchange(rank, size int, sends, receives []Message) error {
	if err := checkRanks(size, sends); err != nil {
		return err
	}
	if err := checkRanks(size, receives); err != nil {
		return err
	}
	for {
		sends, receives = skipTo(rank, sends), skipTo(rank, receives)
		switch {
		case len(sends) == 0 && len(receives) == 0:
			return nil
		case len(sends) == 0 || len(receives) == 0:
			return errs.Invalid("Exchange has unequal numbers of sends and receives from rank %d to itself", rank)
		case len(sends[0].Data) != len(receives[0].Data):
			return lengthError(opExchange, rank, len(sends[0].Data), rank, len(receives[0].Data))
		}
		copy(receives[0].Data, sends[0].Data)
		sends, receives = sends[1:], receives[1:]
	}
}

func skipTo(rank int, messages []Message) []Message {
	for len(messages) > 0 && messages[0].Rank != rank {
		messages = messages[1:]
	}
	return messages
}

func lengthError(o op, from, sent, to, expected int) error {
	return fmt.Errorf("comm: lengths differ in %v: rank %d gave %d bytes where rank %d expected %d", o, from, sent, to, expected)
}
