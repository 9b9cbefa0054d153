package stack

// The files that a spec would write.

import (
	"bufio"
	"cmp"
	"io/fs"
	"os"
	"strings"

	"github.com/weir/weir/internal/text/cite"
)

// LogPaths returns the files that Build would replace with logs. A program
// that takes its spec from a user can check them against its inputs.
func LogPaths(spec string) (paths []string) {
	terms, _ := resolve(spec) // a spec with a mistake builds nothing
	for _, t := range terms {
		if t.name == "log" {
			paths = append(paths, cmp.Or(t.text("path"), os.Getenv("WEIR_LOG_FILE")))
		}
	}
	return paths
}

// CheckStored is Check for a spec that was read from a file, such as a config,
// whose user may never have seen it. It also refuses a log whose path names a
// file that holds anything but an allocation log.
func CheckStored(spec string) error {
	terms, err := resolve(spec)
	if err != nil || strings.TrimSpace(spec) == "" {
		return err
	}
	for _, t := range terms {
		if path := t.text("path"); t.name == "log" && path != "" && !replaceable(path) {
			return mistake(t.column, "the log would replace %s, which is not an allocation log; name another file, or remove that one", cite.Quote(path))
		}
	}
	return nil
}

// replaceable reports whether writing to a path would lose nothing but an older log.
func replaceable(path string) bool {
	info, err := os.Stat(path)
	switch {
	case err != nil: // there is no such file, or Build will not reach it either
		return true
	case !info.Mode().IsRegular():
		return info.Mode()&(fs.ModeCharDevice|fs.ModeNamedPipe) != 0
	case info.Size() == 0:
		return true
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	first, _, _ := bufio.NewReader(file).ReadLine()
	return strings.TrimPrefix(string(first), "\ufeff") == "Thread,Time,Action,Pointer,Size,Stream"
}
