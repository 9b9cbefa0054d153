package amgx

import (
	"maps"
	"math"
	"slices"
	"strings"
)

// unbounded is the upper end of a range that has none.
const unbounded = math.MaxInt32

// get returns a key's setting, or nil, and records that it has had its effect.
func (s *scope) get(key string) *setting {
	v := s.values[key]
	if v == nil {
		return nil
	}
	v.read = true
	if v.misspelt != nil && s.err == nil {
		s.err = v.misspelt
	}
	return v
}

// at returns where a key stands, or where it would.
func (s *scope) at(key string) place {
	if v := s.values[key]; v != nil {
		return v.place
	}
	return place{path: s.prefix + key}
}

func (s *scope) number(key string, fallback, least, most float64) float64 {
	v := s.get(key)
	switch {
	case v == nil:
		return fallback
	case v.number < least:
		s.fail(v.place, "%v is below the least value, %v", v.number, least)
	case v.number > most:
		s.fail(v.place, "%v is above the limit of %v", v.number, most)
	}
	return min(max(v.number, least), most)
}

// positive is number for the fields in which solver.Config takes zero to mean
// its own default.
func (s *scope) positive(key string, fallback, most float64) float64 {
	return max(s.number(key, fallback, 0, most), math.SmallestNonzeroFloat64)
}

func (s *scope) whole(key string, fallback, least, most int) int {
	return int(s.number(key, float64(fallback), float64(least), float64(most)))
}

func (s *scope) flag(key string) bool {
	v := s.get(key)
	return v != nil && v.number != 0
}

func (s *scope) name(key, fallback string) string {
	if v := s.get(key); v != nil {
		return v.text
	}
	return fallback
}

// require refuses any value but one, where the others select a method that Weir lacks.
func (s *scope) require(key string, only float64, why string) {
	if v := s.get(key); v != nil && v.number != only {
		s.fail(v.place, "%s, so this must be %v", why, only)
	}
}

// choose translates a name. One that is missing from the table is AmgX's alone.
func choose[T any](s *scope, key, fallback string, table map[string]T) T {
	name := s.name(key, fallback)
	v, ok := table[name]
	if !ok {
		if s.values[key] == nil {
			name += ", the default,"
		}
		s.fail(s.at(key), "%s is not supported here; Weir has %s", name, strings.Join(slices.Sorted(maps.Keys(table)), ", "))
	}
	return v
}
