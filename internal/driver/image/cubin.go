package image

// A cubin is an ELF file. Each kernel is a symbol with an entry flag, and has a
// section .nv.info.NAME of attributes: a byte of format, a byte of name, and 16
// bits that are either the value or the length of a value that follows.

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/weir/weir/internal/errs"
)

const (
	elfMagic  = elf.ELFMAG
	entryFlag = 0x10 // in a symbol's Other

	sizedFormat = 4
	// Both attributes hold a parameter's offset at byte 6.
	paramAttribute     = 0x17 // the size is the top 14 bits of the word at byte 8
	wideParamAttribute = 0x45 // for over 4 KiB of arguments; the size is 16 bits at byte 8
	paramBytes         = 12
)

var (
	errPastEnd = errors.New("runs past the end")
	errOverlap = errors.New("has parameters that overlap or are empty")
)

// readCubin decodes the file itself, as debug/elf refuses CUDA 12's version field.
func readCubin(data []byte) (kernels map[string][]Param, arch int, err error) {
	var header elf.Header64
	if _, err := binary.Decode(data, order, &header); err != nil {
		return nil, 0, errs.Invalid("the cubin is cut short at %d bytes", len(data))
	}
	if machine := elf.Machine(header.Machine); machine != elf.EM_CUDA {
		return nil, 0, errs.Invalid(`this ELF file is for %v, and not a cubin; make one with "nvcc -cubin" or "nvcc -fatbin"`, machine)
	}
	sections, err := readSections(data, header)
	if err != nil {
		return nil, 0, errs.Invalid("the cubin is damaged: a section %v", err)
	}
	kernels = map[string][]Param{}
	for _, symbol := range decodeAll[elf.Sym64](sections[".symtab"]) {
		if elf.ST_TYPE(symbol.Info) != elf.STT_FUNC || symbol.Other&entryFlag == 0 {
			continue
		}
		name := stringAt(sections[".strtab"], symbol.Name)
		if kernels[name], err = readParams(sections[".nv.info."+name]); err != nil {
			return nil, 0, errs.Invalid("the cubin is damaged: kernel %.60q %v", name, err)
		}
	}
	// The architecture is a byte of the flags, which moved with version 8 of the ABI.
	if header.Ident[elf.EI_ABIVERSION] >= 8 {
		header.Flags >>= 8
	}
	return kernels, int(header.Flags & 0xff), nil
}

// readSections returns the contents of each section, by name.
func readSections(data []byte, header elf.Header64) (map[string][]byte, error) {
	table, err := within(data, header.Shoff, uint64(header.Shnum)*uint64(binary.Size(elf.Section64{})))
	if err != nil || header.Shstrndx >= header.Shnum {
		return nil, errPastEnd
	}
	all := decodeAll[elf.Section64](table)
	names, err := within(data, all[header.Shstrndx].Off, all[header.Shstrndx].Size)
	if err != nil {
		return nil, err
	}
	sections := map[string][]byte{}
	for _, s := range all {
		name := stringAt(names, s.Name)
		// Others, such as shared memory's, may have a size and no bytes in the file.
		if kind := elf.SectionType(s.Type); kind <= elf.SHT_RELA || strings.HasPrefix(name, ".nv.info") {
			if sections[name], err = within(data, s.Off, s.Size); err != nil {
				return nil, err
			}
		}
	}
	return sections, nil
}

func decodeAll[T any](data []byte) []T {
	all := make([]T, len(data)/binary.Size(new(T)))
	_, _ = binary.Decode(data, order, all) // it has the bytes for so many
	return all
}

func stringAt(table []byte, offset uint32) string {
	text, _, _ := bytes.Cut(table[min(int(offset), len(table)):], []byte{0})
	return string(text)
}

func within(data []byte, offset, size uint64) ([]byte, error) {
	if offset > uint64(len(data)) || size > uint64(len(data))-offset {
		return nil, errPastEnd
	}
	return data[offset:][:size], nil
}

func readParams(attributes []byte) (params []Param, err error) {
	for len(attributes) >= 4 {
		var value []byte
		if attributes[0] == sizedFormat {
			if value, err = within(attributes, 4, uint64(order.Uint16(attributes[2:]))); err != nil {
				return nil, err
			}
		}
		if name := attributes[1]; len(value) >= paramBytes && (name == paramAttribute || name == wideParamAttribute) {
			p := Param{Offset: int(order.Uint16(value[6:])), Size: int(order.Uint32(value[8:]) >> 18)}
			if name == wideParamAttribute {
				p.Size = int(order.Uint16(value[8:]))
			}
			params = append(params, p)
		}
		attributes = attributes[4+len(value):]
	}
	slices.SortFunc(params, func(a, b Param) int { return cmp.Compare(a.Offset, b.Offset) })
	end := 0
	for _, p := range params {
		if p.Offset < end || p.Size == 0 {
			return nil, errOverlap
		}
		end = p.Offset + p.Size
	}
	return params, nil
}
