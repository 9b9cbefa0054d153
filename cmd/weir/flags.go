package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/mr/stack"
)

// The flags that several commands share.

func jsonFlag(cmd *cobra.Command, on *bool) {
	cmd.Flags().BoolVar(on, "json", false, "print the result as one JSON object")
}

func deviceFlag(cmd *cobra.Command, name *string, fallback string) {
	cmd.Flags().StringVar(name, "device", fallback, "the `NAME` of the device: auto, host, cuda:N or sim")
	suggest(cmd, "device", "auto", "host", "cuda:0", "sim")
}

const memoryUsage = "the stack of allocators, as a `SPEC` such as \"pool(max=4GiB) > device\" (default $WEIR_MEMORY, else a pool)"

var commonStacks = []string{"pool", "arena", "binning", "device", "async"}

func memoryFlag(cmd *cobra.Command, spec *string) {
	cmd.Flags().StringVar(spec, "memory", "", memoryUsage)
	suggest(cmd, "memory", commonStacks...)
}

// suggest gives a flag its values for shell completion.
func suggest(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace))
}

// checkMemory refuses a bad spec before any file is read, and says where it came
// from. It also refuses one that would log over an input, as happens when
// $WEIR_MEMORY is still set from the run that made the log, or to an output.
func checkMemory(spec string, outputs []string, inputs ...string) error {
	source := "--memory"
	if strings.TrimSpace(spec) == "" {
		source, spec = "$WEIR_MEMORY", os.Getenv("WEIR_MEMORY")
	}
	if err := stack.Check(spec); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	for _, path := range stack.LogPaths(spec) {
		if isOneOf(path, inputs) {
			return fmt.Errorf("%s: the log would replace %s, which is an input", source, path)
		}
		for _, output := range outputs {
			if output != "" && samePlace(path, output) {
				return fmt.Errorf("%s: the log would be lost, as %s is also an output", source, path)
			}
		}
	}
	return nil
}
