package stack_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/solver/amgx"
)

func TestAStoredSpecReplacesOnlyALog(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, build(t, testenv.Host(t), "log(own.csv)").Close())
	for name, text := range map[string]string{
		"empty": "", "resaved.csv": "\ufeffThread,Time,Action,Pointer,Size,Stream\r\n",
		"notes.txt": "mine\n", "other.csv": "Thread,Time,Action,Pointer,Size,Stream,Remarks\n",
	} {
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
	for _, path := range []string{"own.csv", "empty", "resaved.csv", "new.csv", os.DevNull} {
		require.NoError(t, stack.CheckStored("log("+path+") > pool"), path)
	}
	for _, path := range []string{"notes.txt", "other.csv", "."} {
		err := stack.CheckStored("log(new.csv) > pool > log(path=" + path + ")")
		require.ErrorIs(t, err, device.ErrInvalid)
		require.ErrorContains(t, err, `column 23: the log would replace "`+path+`", which is not an allocation log`)
	}
	_, err := amgx.Parse(strings.NewReader(`{"config_version": 2, "memory": "log(notes.txt)", "solver": {"solver": "CG"}}`))
	require.ErrorContains(t, err, "not an allocation log")
}
