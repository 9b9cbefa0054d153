// Package logging records every allocation and free, as RMM's CSV for "weir
// replay", and as log/slog records.
//
// The CSV has the header Thread,Time,Action,Pointer,Size,Stream. An allocation is
// written after it succeeds and a free before it happens, so an address is never
// live twice. A request that ran out of memory is "allocate failure". Stream is
// 0x1 for the default stream, and otherwise the stream's ID times 16, since
// handles are reused. A block that grows in place is freed and allocated again at
// its address. Zero-byte requests and misuse leave no line.
package logging

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/layer"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// Options says where the log goes. Any of the three may be combined. With none,
// it goes to the file that $WEIR_LOG_FILE names.
type Options struct {
	Path   string       // a CSV file, which is replaced
	Writer io.Writer    // for the CSV; it is not closed
	Logger *slog.Logger // gets a debug record for each event, and a warning for each failure
	// AutoFlush writes each line at once, so that a crash loses none. Otherwise
	// lines are written in batches, after a failure, and by Flush and Close.
	AutoFlush bool
}

// Logger is an mr.Resource that records what passes through it. A log that
// cannot be written never fails an allocation: Flush and Close report it.
type Logger struct {
	layer     layer.Layer[struct{}]
	slog      *slog.Logger
	autoFlush bool

	mu   sync.Mutex // guards the rest
	csv  *bufio.Writer
	file *os.File
	line []byte
}

const (
	allocate = "allocate"
	free     = "free"
	failure  = "allocate failure"
)

// New makes a logger that borrows upstream.
func New(upstream mr.Resource, o Options) (*Logger, error) {
	base, err := layer.New[struct{}]("log", upstream)
	if err != nil {
		return nil, err
	}
	if o.Path == "" && o.Writer == nil && o.Logger == nil {
		o.Path = os.Getenv("WEIR_LOG_FILE")
		if o.Path == "" {
			return nil, errs.Invalid("log: give a path, or set WEIR_LOG_FILE")
		}
	}
	l := &Logger{layer: base, slog: o.Logger, autoFlush: o.AutoFlush}
	var sinks []io.Writer
	if o.Path != "" {
		// Every stack that is built from $WEIR_MEMORY has the same path. Appending
		// whole lines keeps those that are open at once from writing over each other.
		if l.file, err = os.OpenFile(o.Path, os.O_RDWR|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o666); err != nil {
			return nil, fmt.Errorf("log: %w", err)
		}
		sinks = append(sinks, l.file)
	}
	if o.Writer != nil {
		sinks = append(sinks, o.Writer)
	}
	if len(sinks) > 0 {
		l.csv = bufio.NewWriterSize(io.MultiWriter(sinks...), 64<<10)
		l.write([]byte("Thread,Time,Action,Pointer,Size,Stream\n"), l.autoFlush)
	}
	return l, nil
}

// Allocate implements mr.Resource.
func (l *Logger) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(l).serve(layer.Allocation(size, s))
}

// Grow implements mr.Grower.
func (l *Logger) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(l).serve(layer.Growth(b, size, limit, s))
}

func (l *Logger) serve(q layer.Request) (mr.Block, error) {
	return l.layer.Serve(q, func(struct{}) (mr.Block, struct{}, error) {
		b, err := q.Send(l.layer.Upstream)
		if err == nil {
			l.record(free, q.From, q.Stream)
			l.record(allocate, b, q.Stream)
		} else if errors.Is(err, mr.ErrOutOfMemory) {
			l.record(failure, mr.Block{Size: q.Extra()}, q.Stream)
		}
		return b, struct{}{}, err
	})
}

// Free implements mr.Resource.
func (l *Logger) Free(b mr.Block, s *stream.Stream) error {
	return ledger.OrZero(l).layer.Return(b, s, func(struct{}) error {
		l.record(free, b, s)
		err := l.layer.Upstream.Free(b, s)
		if err != nil {
			l.record(allocate, b, s) // it is still live, and its next free must find it so
		}
		return err
	})
}

func (l *Logger) record(action string, b mr.Block, s *stream.Stream) {
	if b.Size == 0 {
		return
	}
	s = (*stream.Stream)((*core.Stream)(s).Actual())
	if l.slog != nil {
		level := slog.LevelDebug
		if action == failure {
			level = slog.LevelWarn
		}
		l.slog.LogAttrs(context.Background(), level, action,
			slog.Uint64("pointer", uint64(b.Ptr)), slog.Int("size", b.Size), slog.Uint64("stream", s.ID()))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.csv == nil {
		return
	}
	name := s.ID() << 4
	if s == stream.Default(s.Device()) {
		name = uint64(driver.Legacy)
	}
	line := fmt.Appendf(l.line[:0], "%d,", osthread.Current())
	line = time.Now().AppendFormat(line, "15:04:05.000000")
	if b.Ptr == 0 {
		l.line = fmt.Appendf(line, ",%s,(nil),%d,%#x\n", action, b.Size, name)
	} else {
		l.line = fmt.Appendf(line, ",%s,%#x,%d,%#x\n", action, b.Ptr, b.Size, name)
	}
	l.write(l.line, l.autoFlush || action == failure)
}

// write drops errors, which the bufio.Writer keeps for Flush.
func (l *Logger) write(line []byte, flush bool) {
	if len(line) > l.csv.Available() { // a batch is whole lines
		_ = l.csv.Flush()
	}
	_, _ = l.csv.Write(line)
	if flush {
		_ = l.csv.Flush()
	}
}

// Space implements mr.Resource.
func (l *Logger) Space() mr.Space { return ledger.OrZero(l).layer.Space() }

// Upstream returns the resource that the logger was made over.
func (l *Logger) Upstream() mr.Resource { return ledger.OrZero(l).layer.Upstream }

// Flush writes the lines so far, and returns the first error in writing any.
func (l *Logger) Flush() error {
	l = ledger.OrZero(l)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.flush()
}

func (l *Logger) flush() error {
	if l.csv == nil {
		return nil
	}
	if err := l.csv.Flush(); err != nil {
		return fmt.Errorf("writing the allocation log: %w", err)
	}
	return nil
}

// Close flushes the log and closes its file. With live blocks it flushes, and
// returns device.ErrInUse.
func (l *Logger) Close() error {
	l = ledger.OrZero(l)
	inUse := l.layer.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	err := errors.Join(inUse, l.flush())
	if inUse == nil {
		if l.file != nil {
			err = errors.Join(err, l.file.Close())
		}
		l.csv, l.file = nil, nil
	}
	return err
}
