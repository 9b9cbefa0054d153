// Package plain tells which Go types can live in device memory.
package plain

import (
	"reflect"

	"github.com/weir/weir/internal/errs"
)

// Check fails if a value of type t holds a Go pointer, which the collector
// could not see there and the device could not follow.
func Check(t reflect.Type) error {
	if part := pointerIn(t); part != nil {
		return errs.Invalid("%v cannot go to a device: %v is or holds a Go pointer", t, part)
	}
	return nil
}

func pointerIn(t reflect.Type) reflect.Type {
	switch k := t.Kind(); {
	case reflect.Bool <= k && k <= reflect.Complex128:
		return nil
	case k == reflect.Array:
		return pointerIn(t.Elem())
	case k == reflect.Struct:
		for i := range t.NumField() {
			if part := pointerIn(t.Field(i).Type); part != nil {
				return part
			}
		}
		return nil
	}
	return t
}
