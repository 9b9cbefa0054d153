// Package image reads what Weir needs to know of a cubin or a fatbin.
//
// The driver takes an image with no length, and a kernel's arguments on trust.
// So the image's bounds are checked here, and its kernels' parameters are found.
// NVIDIA documents neither format; the tests hold both to what nvcc 12 and 13 write.
package image

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/weir/weir/internal/errs"
)

// HeaderBytes is as much of an image as Length needs.
const HeaderBytes = 64

var order = binary.LittleEndian

// Param is where a kernel's parameter lies among its arguments.
type Param struct{ Offset, Size int }

// Variable is a __device__ or __constant__ variable. It starts as Init, and then zeros.
type Variable struct {
	Name string
	Size int
	Init []byte
}

// Cubin describes machine code.
type Cubin struct {
	Kernels   map[string][]Param
	Variables []Variable
}

// Image is a cubin or fatbin as one card sees it.
type Image struct {
	// Cubin is the machine code that the card takes. It is empty if the card takes
	// PTX instead, and the newest if the card takes nothing.
	Cubin
	PTX     string   // the newest that the card can take, or else the newest, or empty
	Fits    bool     // the card takes something
	Targets []string // of all the code, such as "sm_80" and "compute_90"
}

// IsBinary reports whether data starts as a cubin or a fatbin does.
func IsBinary(data []byte) bool {
	return bytes.HasPrefix(data, []byte(elfMagic)) || bytes.HasPrefix(data, []byte(fatbinMagic))
}

// Length returns the length of the image that starts with header, as the driver finds it.
func Length(header *[HeaderBytes]byte) uint64 {
	if bytes.HasPrefix(header[:], []byte(fatbinMagic)) {
		return uint64(order.Uint16(header[6:])) + order.Uint64(header[8:])
	}
	table := func(offset, entry int) uint64 {
		return order.Uint64(header[offset:]) + uint64(order.Uint16(header[entry:]))*uint64(order.Uint16(header[entry+2:]))
	}
	return max(table(32, 54), table(40, 58)) // of segments, and of sections
}

// Read reads an image for a card of a compute capability, such as 86.
func Read(data []byte, capability int) (Image, error) {
	if len(data) < HeaderBytes || Length((*[HeaderBytes]byte)(data)) > uint64(len(data)) {
		return Image{}, errs.Invalid("the cubin or fatbin is cut short at %d bytes", len(data))
	}
	if bytes.HasPrefix(data, []byte(fatbinMagic)) {
		return readFatbin(data, capability)
	}
	cubin, arch, err := readCubin(data)
	c := code{arch: arch}
	return Image{Cubin: cubin, Fits: c.runsOn(capability), Targets: []string{c.target()}}, err
}

// code is one cubin or PTX text.
type code struct {
	arch  int
	isPTX bool
}

// runsOn reports whether a card takes the code. Machine code serves one major version only.
func (c code) runsOn(capability int) bool {
	return c.arch <= capability && (c.isPTX || c.arch/10 == capability/10)
}

func (c code) target() string {
	if c.isPTX {
		return fmt.Sprintf("compute_%d", c.arch)
	}
	return fmt.Sprintf("sm_%d", c.arch)
}
