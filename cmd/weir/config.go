package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/jsonc"

	"github.com/weir/weir/internal/text"
	"github.com/weir/weir/internal/text/cite"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/solver/amgx"
)

// ownConfig is the form that --print-config writes and --config reads back.
type ownConfig struct {
	solver.Config
	Memory string `json:"memory,omitempty"`
}

// readConfig reads an ownConfig or one of AmgX's. A JSON object is AmgX's if it
// has the key "solver" or "config_version", or if only AmgX's keys fit it.
func readConfig(r io.Reader) (amgx.File, error) {
	source, err := text.ReadAll(r, 1<<20)
	if err != nil {
		return amgx.File{}, err
	}
	theirs, theirErr := amgx.Parse(bytes.NewReader(source))
	if theirErr == nil && len(bytes.TrimSpace(source)) == 0 {
		theirs.Warnings = append(theirs.Warnings, "it is empty, so AmgX's defaults apply")
	}
	source = jsonc.ToJSON(source) // without comments, and with every line in its place
	var object map[string]any
	if json.Unmarshal(source, &object) != nil || object == nil {
		return theirs, theirErr
	}
	for key := range object {
		if strings.EqualFold(key, "solver") || strings.EqualFold(key, "config_version") {
			return theirs, theirErr
		}
	}
	if err := checkKeys(object, reflect.TypeFor[ownConfig](), ""); err != nil {
		if theirErr != nil {
			return amgx.File{}, err
		}
		theirs.Warnings = slices.Insert(theirs.Warnings, 0, "read as AmgX's config, with AmgX's defaults, because of "+err.Error())
		return theirs, nil
	}
	own, err := decodeOwn(plainIntegers(source))
	return amgx.File{Config: own.Config, MemorySpec: own.Memory}, err
}

// plainIntegers respells the whole numbers of valid JSON, such as 2000.0 and 1e3,
// in the only form that encoding/json takes for an int.
func plainIntegers(source []byte) (plain []byte) {
	d, copied := json.NewDecoder(bytes.NewReader(source)), 0
	d.UseNumber()
	for token, err := d.Token(); err == nil; token, err = d.Token() {
		number, _ := token.(json.Number)
		if v, err := number.Float64(); err == nil && v == math.Trunc(v) && math.Abs(v) < 1<<53 {
			end := int(d.InputOffset())
			plain = strconv.AppendInt(append(plain, source[copied:end-len(number)]...), int64(v), 10)
			copied = end
		}
	}
	return append(plain, source[copied:]...)
}

func decodeOwn(source []byte) (c ownConfig, err error) {
	err = json.Unmarshal(source, &c)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		line, _ := cite.Position(source, wrong.Offset)
		return c, fmt.Errorf("line %d: %s: this takes %s, not the %.60s", line, strings.TrimPrefix(wrong.Field, "Config."), describe(wrong.Type), wrong.Value)
	}
	if err == nil { // names may be in any letter case, but a path in the spec keeps its own
		err = json.Unmarshal(bytes.ToLower(source), &c.Config)
	}
	if err == nil && c.Memory != "" {
		if err := stack.CheckStored(c.Memory); err != nil {
			return c, fmt.Errorf("memory: %w", err)
		}
	}
	return c, errors.Join(err, c.Validate())
}

// checkKeys refuses unknown keys, which encoding/json would do without their path.
func checkKeys(value any, t reflect.Type, path string) error {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if list, ok := value.([]any); ok && t.Kind() == reflect.Slice {
		for k, element := range list {
			if err := checkKeys(element, t.Elem(), fmt.Sprintf("%s%d.", path, k)); err != nil {
				return err
			}
		}
	}
	object, ok := value.(map[string]any)
	if !ok || t.Kind() != reflect.Struct {
		return nil // decoding reports a value of the wrong type
	}
	fields := map[string]reflect.Type{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = f.Type
		}
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		field, known := fields[strings.ToLower(key)]
		if !known {
			return fmt.Errorf(`%s: no such key in Weir's config; the nearest is %s (AmgX's has "config_version")`,
				cite.Quote(path+key), cite.Nearest(key, slices.Collect(maps.Keys(fields))))
		}
		if err := checkKeys(object[key], field, path+key+"."); err != nil {
			return err
		}
	}
	return nil
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Int:
		return "a whole number"
	case reflect.Float64:
		return "a number"
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Slice:
		return "an array"
	}
	return "an object"
}
