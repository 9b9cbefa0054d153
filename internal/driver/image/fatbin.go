package image

// A fatbin is a header and a run of entries. Each entry is a header of its own,
// and a cubin or PTX text that may be compressed.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/weir/weir/internal/errs"
)

const (
	fatbinMagic = "\x50\xed\x55\xba"

	kindPTX, kindCubin = 1, 2
	flagLZ4, flagZstd  = 0x2000, 0x8000

	// maxUnpacked bounds one entry.
	maxUnpacked = 1 << 30
)

type entryHeader struct {
	Kind, _     uint16
	HeaderBytes uint32
	BodyBytes   uint64
	PackedBytes uint32 // the body less its padding, if it is compressed
	_           [8]byte
	Arch        uint32
	_           [8]byte
	Flags       uint64
	_           [8]byte
	Unpacked    uint64
}

type entry struct {
	code
	entryHeader
	body []byte
}

func readFatbin(data []byte, capability int) (image Image, err error) {
	entries, err := readEntries(data)
	if err != nil {
		return Image{}, errs.Invalid("the fatbin is damaged: an entry %v", err)
	}
	if len(entries) == 0 {
		return Image{}, errs.Invalid("the fatbin has neither machine code nor PTX")
	}
	for _, e := range entries {
		image.Targets = append(image.Targets, e.target())
		image.Fits = image.Fits || e.runsOn(capability)
	}
	if e := newest(entries, true, capability); e != nil {
		body, err := e.unpack()
		if err != nil {
			return Image{}, e.damaged(err)
		}
		text, _, _ := bytes.Cut(body, []byte{0})
		image.PTX = string(text)
	}
	if e := newest(entries, false, capability); e != nil && e.runsOn(capability) == image.Fits {
		body, err := e.unpack()
		if err != nil {
			return Image{}, e.damaged(err)
		}
		if image.Cubin, _, err = readCubin(body); err != nil {
			return Image{}, fmt.Errorf("the fatbin's code for %s: %w", e.target(), err)
		}
	}
	return image, nil
}

// newest returns the newest entry of one kind that a card can run, or else the newest, or nil.
func newest(entries []entry, isPTX bool, capability int) (best *entry) {
	for i := range entries {
		switch e := &entries[i]; {
		case e.isPTX != isPTX:
		case best == nil, e.runsOn(capability) && !best.runsOn(capability):
			best = e
		case e.runsOn(capability) == best.runsOn(capability) && e.arch > best.arch:
			best = e
		}
	}
	return best
}

func (e *entry) damaged(cause error) error {
	return errs.Invalid("the fatbin is damaged: its code for %s does not unpack: %v", e.target(), cause)
}

// readEntries leaves out those of other kinds, such as code for linking.
func readEntries(data []byte) (entries []entry, err error) {
	data, err = within(data, uint64(order.Uint16(data[6:])), order.Uint64(data[8:]))
	for len(data) > 0 {
		var e entry
		size, err := binary.Decode(data, order, &e.entryHeader)
		if err != nil || int(e.HeaderBytes) < size {
			return nil, errors.New("has no whole header")
		}
		if e.body, err = within(data, uint64(e.HeaderBytes), e.BodyBytes); err != nil {
			return nil, err
		}
		data = data[int(e.HeaderBytes)+len(e.body):]
		if e.Kind == kindPTX || e.Kind == kindCubin {
			e.code = code{int(e.Arch), e.Kind == kindPTX}
			entries = append(entries, e)
		}
	}
	return entries, err
}

func (e *entry) unpack() ([]byte, error) {
	if e.Flags&(flagLZ4|flagZstd) == 0 {
		return e.body, nil
	}
	packed, err := within(e.body, 0, uint64(e.PackedBytes))
	if err != nil {
		return nil, err
	}
	if e.Unpacked > maxUnpacked {
		return nil, fmt.Errorf("%d bytes is over the limit of 1 GiB", e.Unpacked)
	}
	if e.Flags&flagLZ4 != 0 {
		const bestRatio = 255
		body := make([]byte, min(int(e.Unpacked), bestRatio*len(packed)))
		n, err := lz4.UncompressBlock(packed, body)
		return body[:n], err
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxUnpacked))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(packed, nil)
}
