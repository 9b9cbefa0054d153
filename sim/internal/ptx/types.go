package ptx

import "maps"

// A dataType is a PTX type, such as .s32.
type dataType struct {
	kind     kind
	bits     uint
	fraction uint // the stored fraction bits of a float, or of each float of a pair
}

// A kind is a family of types. Kinds are combined with | to say which of them an instruction takes.
type kind uint8

const (
	kindBits kind = 1 << iota
	kindUnsigned
	kindSigned
	kindFloat
	kindPair // of floats
	kindPred

	kindInteger = kindUnsigned | kindSigned
	kindScalar  = kindBits | kindInteger | kindFloat
)

var (
	b16  = sized(kindBits, 16)
	b32  = sized(kindBits, 32)
	b64  = sized(kindBits, 64)
	s32  = sized(kindSigned, 32)
	e4m3 = dataType{kindFloat, 8, 3}
	e5m2 = dataType{kindFloat, 8, 2}
	f16  = dataType{kindFloat, 16, 10}
	bf16 = dataType{kindFloat, 16, 7}
	tf32 = dataType{kindFloat, 19, 10} // held in the top bits of a word
	f32  = dataType{kindFloat, 32, 23}
	f64  = dataType{kindFloat, 64, 52}
)

// dataTypes are the types of registers and of arithmetic.
var dataTypes = map[string]dataType{
	"b8": sized(kindBits, 8), "b16": b16, "b32": b32, "b64": b64,
	"u8": sized(kindUnsigned, 8), "u16": sized(kindUnsigned, 16), "u32": sized(kindUnsigned, 32), "u64": sized(kindUnsigned, 64),
	"s8": sized(kindSigned, 8), "s16": sized(kindSigned, 16), "s32": s32, "s64": sized(kindSigned, 64),
	"f16": f16, "bf16": bf16, "f32": f32, "f64": f64, "f16x2": f16.pair(), "bf16x2": bf16.pair(),
	"pred": sized(kindPred, 1),
}

// allTypes adds the types that only conversions and matrices have.
var allTypes = func() map[string]dataType {
	m := map[string]dataType{
		"tf32": tf32, "e4m3": e4m3, "e5m2": e5m2, "e4m3x2": e4m3.pair(), "e5m2x2": e5m2.pair(), "b1": sized(kindBits, 1),
		"u2": sized(kindUnsigned, 2), "s2": sized(kindSigned, 2), "u4": sized(kindUnsigned, 4), "s4": sized(kindSigned, 4),
	}
	maps.Copy(m, dataTypes)
	return m
}()

func sized(k kind, bits uint) dataType { return dataType{kind: k, bits: bits} }

func (t dataType) pair() dataType { return dataType{kindPair, 2 * t.bits, t.fraction} }

// element returns the type of each half of a pair, and any other type as it is.
func (t dataType) element() dataType {
	if t.kind == kindPair {
		return dataType{kindFloat, t.bits / 2, t.fraction}
	}
	return t
}

// padding returns the number of bits below a value of the type in its register.
func (t dataType) padding() uint {
	if t == tf32 {
		return 32 - t.bits
	}
	return 0
}

func (t dataType) bytes() int     { return int(t.bits / 8) }
func (t dataType) signed() bool   { return t.kind == kindSigned }
func (t dataType) mask() uint64   { return lowBits(t.bits) }
func (t dataType) topBit() uint64 { return 1 << (t.bits - 1) }

// bias is what to xor into values of the type so that they compare rightly as unsigned numbers.
func (t dataType) bias() uint64 {
	if t.signed() {
		return t.topBit()
	}
	return 0
}

// extend widens a value of the type to 64 bits.
func (t dataType) extend(v uint64) uint64 { return (v&t.mask() ^ t.bias()) - t.bias() }

// clamp returns the value of the type that is nearest to v, which is signed or not as the caller says.
func (t dataType) clamp(v uint64, signed bool) uint64 {
	if signed && int64(v) < 0 {
		return uint64(max(int64(v), -int64(t.bias())))
	}
	return min(v, t.mask()-t.bias())
}

func lowBits(n uint) uint64 { return 1<<n - 1 }

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
