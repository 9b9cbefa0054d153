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
	"fmt"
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

// variableSections hold __device__ variables without and with a value, and __constant__ ones.
var variableSections = []string{".nv.global", ".nv.global.init", ".nv.constant3"}

var (
	errPastEnd = errors.New("runs past the end")
	errOverlap = errors.New("has parameters that overlap or are empty")
)

// readCubin decodes the file itself, as debug/elf refuses CUDA 12's version field.
func readCubin(data []byte) (cubin Cubin, arch int, err error) {
	var header elf.Header64
	if _, err := binary.Decode(data, order, &header); err != nil {
		return Cubin{}, 0, errs.Invalid("the cubin is cut short at %d bytes", len(data))
	}
	if machine := elf.Machine(header.Machine); machine != elf.EM_CUDA {
		return Cubin{}, 0, errs.Invalid(`this ELF file is for %v, and not a cubin; make one with "nvcc -cubin" or "nvcc -fatbin"`, machine)
	}
	sections, err := readSections(data, header)
	if err != nil {
		return Cubin{}, 0, errs.Invalid("the cubin is damaged: a section %v", err)
	}
	if cubin, err = readSymbols(sections); err != nil {
		return Cubin{}, 0, errs.Invalid("the cubin is damaged: %v", err)
	}
	// The architecture is a byte of the flags, which moved with version 8 of the ABI.
	if header.Ident[elf.EI_ABIVERSION] >= 8 {
		header.Flags >>= 8
	}
	return cubin, int(header.Flags & 0xff), nil
}

type section struct {
	name string
	data []byte
}

func readSections(data []byte, header elf.Header64) (sections []section, err error) {
	table, err := within(data, header.Shoff, uint64(header.Shnum)*uint64(binary.Size(elf.Section64{})))
	if err != nil || header.Shstrndx >= header.Shnum {
		return nil, errPastEnd
	}
	all := decodeAll[elf.Section64](table)
	names, err := within(data, all[header.Shstrndx].Off, all[header.Shstrndx].Size)
	if err != nil {
		return nil, err
	}
	for _, entry := range all {
		s := section{name: stringAt(names, entry.Name)}
		// Other types, such as shared memory's, may have a size and no bytes in the file.
		if elf.SectionType(entry.Type) <= elf.SHT_STRTAB || strings.HasPrefix(s.name, ".nv.info") {
			if s.data, err = within(data, entry.Off, entry.Size); err != nil {
				return nil, err
			}
		}
		sections = append(sections, s)
	}
	return sections, nil
}

func readSymbols(sections []section) (cubin Cubin, err error) {
	named := map[string][]byte{}
	for _, s := range sections {
		named[s.name] = s.data
	}
	cubin.Kernels = map[string][]Param{}
	for _, symbol := range decodeAll[elf.Sym64](named[".symtab"]) {
		name, kind := stringAt(named[".strtab"], symbol.Name), elf.ST_TYPE(symbol.Info)
		switch {
		case kind == elf.STT_FUNC && symbol.Other&entryFlag != 0:
			cubin.Kernels[name], err = readParams(named[".nv.info."+name])
		case kind == elf.STT_OBJECT && int(symbol.Shndx) < len(sections) && slices.Contains(variableSections, sections[symbol.Shndx].name):
			v := Variable{Name: name, Size: int(symbol.Size)}
			if data := sections[symbol.Shndx].data; data != nil {
				v.Init, err = within(data, symbol.Value, symbol.Size)
			}
			cubin.Variables = append(cubin.Variables, v)
		}
		if err != nil {
			return Cubin{}, fmt.Errorf("%.60q %w", name, err)
		}
	}
	return cubin, nil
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
